// Package fleet spreads a tuning run over many machines through NATS JetStream.
//
// Agents send a heartbeat to the coordinator every second, and it replies with
// its run spec. Each machine class has a work queue of batches, and all results
// come back through one more. Every step is acknowledged only after the next is
// safe: a batch once its result is queued, a result once it is in the store.
//
// The store is the only record of what is done. The coordinator queues what the
// store lacks and drops what it already has, so any process may die at any time.
// For the same reason it may withdraw jobs whenever they leave no room for results.
package fleet

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

const (
	protocolVersion = 2

	maxBatch    = 8 // shapes
	maxBackends = 256
	maxThreads  = 1024
	maxText     = 4096 // bytes
	maxTimeUS   = 1e12
)

var (
	backendName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,63}(:[\pL\pN_]{1,32}=-?[0-9]{1,19}){0,16}$`)
	statuses    = []profile.Status{
		profile.OK, profile.LowerBound, profile.Unsupported, profile.TooLarge, profile.Wrong,
		profile.Crashed, profile.Hung, profile.Garbled, profile.OutOfMemory,
	}
)

// RunSpec is the part of a [measure.Plan] that the coordinator decides. It only names
// backends: the programs behind the names are each agent's own choice.
type RunSpec struct {
	Settings profile.Settings `json:"settings"`
	Backends []string         `json:"backends"`
	Profile  string           `json:"profile,omitempty"`

	MaxBackends int `json:"max_backends,omitempty"`
}

// Apply returns an agent's own plan, set to follow the run spec.
func (o RunSpec) Apply(plan measure.Plan) measure.Plan {
	plan.Settings, plan.Backends, plan.Profile, plan.MaxBackends = o.Settings, o.Backends, o.Profile, o.MaxBackends
	return plan
}

// check reports a run spec that no agent would take.
func (o RunSpec) check() error {
	if s := o.Settings; s.Threads < 1 || s.Threads > maxThreads {
		return fmt.Errorf("threads is %d, but must be from 1 to %d", s.Threads, maxThreads)
	}
	return errors.Join(workload.Of(o.Settings).Check(), checkNames(o.Backends), checkTexts(o.Profile))
}

func checkNames(backends []string) error {
	if len(backends) > maxBackends {
		return fmt.Errorf("there are %d backends, but may be at most %d", len(backends), maxBackends)
	}
	for _, name := range backends {
		if !backendName.MatchString(name) {
			return fmt.Errorf("%.70q is not a backend's name", name)
		}
	}
	return nil
}

// run is the coordinator's reply to a heartbeat.
type run struct {
	Protocol int    `json:"protocol"`
	ID       string `json:"id"`
	RunSpec
}

func versionError(peer string, version int) error {
	return fmt.Errorf("%s speaks version %d of the fleet protocol, and this convtune version %d; upgrade the older of the two", peer, version, protocolVersion)
}

// runID is the same for the same command, which is how a restarted coordinator
// finds its results.
func runID(o RunSpec, jobs []measure.Job, set *ShapeSet) string {
	if o.MaxBackends = 0; o.Profile != "" {
		o.Backends = nil // the first start may have changed them
	}
	return digest(o, jobs, set)
}

func (r run) check() error {
	if r.ID == "" {
		return errors.New("it names no run")
	}
	return r.RunSpec.check()
}

// machineClass is what agents must have in common to share a queue and a profile.
type machineClass struct {
	Machine  profile.Machine   `json:"machine"`
	Backends []profile.Backend `json:"backends"`
	Operator *profile.Operator `json:"operator,omitempty"`
}

// queue names the class's work queue in a run.
func (k machineClass) queue(runID string) string { return digest(runID, k) }

func (k machineClass) check() error {
	texts := append([]string{k.Machine.CPU, k.Machine.Core, k.Machine.Arch, k.Machine.Device}, k.Machine.ISA...)
	var names []string
	for _, b := range k.Backends {
		if len(names) > 0 && b.Name <= names[len(names)-1] {
			return errors.New("its backends are not distinct and in order")
		}
		names, texts = append(names, b.Name), append(texts, b.Version)
	}
	if k.Machine.CPU == "" || len(names) == 0 {
		return errors.New("it names no CPU or no backend")
	}
	return errors.Join(k.Operator.Check(k.Backends...), checkNames(names), checkTexts(texts...))
}

// heartbeat is an agent's sign of life.
type heartbeat struct {
	Protocol int           `json:"protocol"`
	Agent    string        `json:"agent"`
	Run      string        `json:"run,omitempty"`     // the run that the rest is about
	Class    *machineClass `json:"class,omitempty"`   // set once its workers are running
	Problem  string        `json:"problem,omitempty"` // why they are not
}

func (h heartbeat) check() error {
	if h.Class != nil {
		if err := h.Class.check(); err != nil {
			return err
		}
	}
	return checkTexts(h.Agent, h.Problem)
}

// batch is a message in a work queue.
type batch struct {
	Jobs []measure.Job `json:"jobs"`
	// Suspect marks one shape out of a batch whose agent vanished.
	Suspect bool `json:"suspect,omitempty"`
}

func (b batch) check() error {
	if n := len(b.Jobs); n == 0 || n > maxBatch {
		return fmt.Errorf("it has %d shapes, but must have from 1 to %d", n, maxBatch)
	}
	if slices.ContainsFunc(b.Jobs, func(j measure.Job) bool { return j.Shape == nil }) {
		return errors.New("a shape is missing")
	}
	return nil
}

// result is what one agent measured of one batch.
type result struct {
	Run     string           `json:"run"`
	Agent   string           `json:"agent"`
	Class   machineClass     `json:"class"`
	Samples []profile.Sample `json:"samples"`
	GivenUp bool             `json:"given_up,omitempty"` // the samples only record that
}

func (r result) check() error {
	if err := errors.Join(r.Class.check(), checkTexts(r.Agent)); err != nil {
		return err
	}
	for _, s := range r.Samples {
		if err := r.Class.checkSample(s); err != nil {
			return fmt.Errorf("%s on %s: %w", r.Agent, s.Key(), err)
		}
	}
	return nil
}

// checkSample wants sound measurements by the class's backends, at most one by each.
func (k machineClass) checkSample(s profile.Sample) error {
	seen := map[string]bool{}
	for _, m := range s.Measurements {
		i := slices.IndexFunc(k.Backends, func(b profile.Backend) bool { return b.Has(m.Backend) })
		switch {
		case i < 0 || seen[m.Backend]:
			return errors.New("a backend is unknown or repeated")
		case m.Version != k.Backends[i].Version:
			return fmt.Errorf("%s has version %.40q, but the agent runs %q", m.Backend, m.Version, k.Backends[i].Version)
		case !slices.Contains(statuses, m.Status):
			return fmt.Errorf("%s has the unknown status %.20q", m.Backend, m.Status)
		case min(m.TimeUS, m.SpreadUS, m.SetupUS) < 0 || max(m.TimeUS, m.SpreadUS, m.SetupUS) > maxTimeUS,
			m.TimeUS == 0 && (m.Status == profile.OK || m.Status == profile.LowerBound):
			return fmt.Errorf("%s has an impossible time", m.Backend)
		}
		seen[m.Backend] = true
	}
	return checkTexts(s.Default)
}

func checkTexts(texts ...string) error {
	for _, text := range texts {
		if len(text) > maxText {
			return fmt.Errorf("%.20q has %d bytes, but may have at most %d", text, len(text), maxText)
		}
	}
	return nil
}

// decode reads and checks a message. Shapes and rules check themselves as they are read.
func decode[T interface{ check() error }](data []byte) (message T, err error) {
	if err := json.Unmarshal(data, &message); err != nil {
		return message, err
	}
	return message, message.check()
}

// digest returns a short name for plain data, fit for a NATS subject.
func digest(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // strings and integers always encode
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}
