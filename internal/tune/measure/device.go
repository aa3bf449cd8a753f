package measure

import (
	"cmp"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/protocol"
)

// workload is what the workers are asked to compute, on the very device.
func (c Plan) workload() workload.Workload {
	w := workload.Of(c.Settings)
	if workload.Kind(c.Device) == w.Device {
		w.Device = c.Device
	}
	return w
}

func (c Plan) onDevice() bool { return c.Settings.Device != "" }

// unsupportedError is why a worker cannot compute the pool's workload.
type unsupportedError string

func (u unsupportedError) Error() string { return string(u) }

// checkWorkload wants a worker to repeat the workload. One that was written when
// there was no other says nothing, and means the default.
func checkWorkload(asked workload.Workload, reply protocol.Reply) error {
	switch confirmed := reply.Or(workload.Default); {
	case confirmed == asked:
		return nil
	case confirmed.Operator != asked.Operator:
		return unsupportedError(printable(protocol.OtherOperator(confirmed.Operator, asked.Operator)))
	case reply.Workload == workload.Workload{}:
		return unsupportedError(fmt.Sprintf("it does not confirm %s in its hello, so it is used only for forward float32 on the CPU", asked.Describe()))
	default:
		return unsupportedError(printable(fmt.Sprintf("it is for %s, not for %s", confirmed.Describe(), asked.Describe())))
	}
}

// device is what a worker says of the device that it runs on.
type device struct{ name, id string }

func deviceOf(reply protocol.Reply) device {
	kind, id := workload.Kind(reply.Device), reply.Device
	if kind == id {
		id += ":0"
	}
	return device{cmp.Or(printable(reply.DeviceName), kind), cmp.Or(reply.DeviceID, id)}
}

// reserveDevice makes a worker's device part of the pool's machine, and locks it as a core is.
func (p *Pool) reserveDevice(w *worker) error {
	if !p.plan.onDevice() {
		return nil
	}
	if name := p.reservation.machine.Device; name != "" && name != w.device.name {
		return fmt.Errorf("worker %q runs on %q, and another on %q; one profile is for one device", w.label, w.device.name, name)
	}
	p.reservation.machine.Device = w.device.name
	lock := fmt.Sprintf("device-%x", xxhash.Sum64String(w.device.id))
	switch {
	case p.reservation.devices[lock], p.reservation.take(lock, false):
	case p.reservation.take(lock, true):
		p.plan.Warn(fmt.Sprintf("another run on this machine holds the device %s; sharing it, so times will be noisier", p.plan.workload().Device))
	default:
		return fmt.Errorf("another run on %s holds the device %s (%s); choose another with --device, or wait",
			p.plan.Store, p.plan.workload().Device, w.device.name)
	}
	p.reservation.devices[lock] = true
	return nil
}
