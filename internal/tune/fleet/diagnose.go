package fleet

import (
	"cmp"
	"errors"
	"fmt"
)

// stallAfter is the number of heartbeats without a result after which the user is told why.
const stallAfter = 30

var (
	errJobsHeld     = errors.New("agents hold jobs but return no result: the shapes are slow, or the agents' own warnings say why")
	errJobsNotTaken = errors.New("jobs are queued but the agents take none: their own warnings may say why")
)

// problem returns the diagnosis once it is worth telling: soon if NATS fails, and
// else only after a wait, since shapes may be slow.
func (cr *coordinatorRun) problem() error {
	if cr.failures.lasting(reportAfter*cr.interval) != nil {
		return cr.stall.lasting(0)
	}
	return cr.stall.lasting(stallAfter * cr.interval)
}

// diagnose says what would keep results from coming. It returns nil if only agents are missing.
func (cr *coordinatorRun) diagnose() error {
	if !cr.nc.IsConnected() {
		return fmt.Errorf("there is no connection to %s", cr.name)
	}
	if err := cr.failures.lasting(0); err != nil {
		return fmt.Errorf("%s: %w", cr.name, err)
	}
	var held, notTaken, starting, failed error
	for _, m := range cr.registry.list() {
		switch agent := cr.agentStatus(m); agent.State {
		case Active:
			if q := cr.queues[m.Class.queue(cr.run.ID)]; q != nil && q.held > 0 {
				held = errJobsHeld
			} else if q != nil && q.waiting > 0 {
				notTaken = errJobsNotTaken
			}
		case Starting:
			starting = fmt.Errorf("the agent %s is still starting its workers", agent.Name)
		case Failed:
			if m.lastSeen.After(cr.lastResult) { // else the run went on without it
				failed = fmt.Errorf("the agent %s has failed: %s", agent.Name, agent.Problem)
			}
		}
	}
	others := cmp.Or(held, notTaken, starting)
	if others != nil && failed != nil {
		return fmt.Errorf("%w; %w", others, failed)
	}
	return cmp.Or(others, failed)
}
