package fleet

import (
	"slices"
	"time"

	"github.com/convtune/convtune/profile"
)

// Status is how far a run has come.
type Status struct {
	Kinds      []KindStatus  // in the order that they turned up
	Agents     []AgentStatus // by name
	Share      float64       // of the shapes or of the time allowed, whichever is more
	Final      bool          // the run is over
	Duplicates int           // samples that were dropped, because the store had their shape
	// Problem says why the run is not advancing. It is nil if the run only waits for agents.
	Problem error
}

// Shapes counts those of all kinds.
func (s Status) Shapes() (done, total int) {
	for _, k := range s.Kinds {
		done, total = done+k.Done, total+k.Total
	}
	return done, total
}

// KindStatus is how far one kind of machine has come.
type KindStatus struct {
	Profile     profile.Profile
	Done, Total int              // shapes
	Added       []profile.Sample // since the coordinator started, one for each shape
	Renewed     int              // how many of those completed a stored shape
	required    bool
}

// State is what an agent is doing.
type State string

// An agent is starting until its workers run, and gone once it falls silent.
const (
	Starting State = "starting"
	Active   State = "active"
	Failed   State = "failed"
	Gone     State = "gone"
)

// AgentStatus is what the coordinator knows of one agent.
type AgentStatus struct {
	Name    string
	State   State
	Profile string // empty until its workers run
	Shapes  int    // stored from it since the coordinator started
	Problem string // why it has failed
}

func (cr *coordinatorRun) status() Status {
	status := Status{Duplicates: cr.progress.duplicates, Problem: cr.problem()}
	for _, kp := range cr.progress.kinds {
		status.Kinds = append(status.Kinds, KindStatus{
			Profile: kp.profile, Done: len(kp.shapes) - kp.remaining, Total: len(kp.shapes),
			Added: kp.added, Renewed: kp.renewed, required: kp.required,
		})
	}
	for _, m := range cr.registry.list() {
		status.Agents = append(status.Agents, cr.agentStatus(m))
	}
	done, total := status.Shapes()
	status.Share = float64(done) / float64(max(total, 1))
	if !cr.deadline.IsZero() {
		status.Share = min(max(status.Share, float64(time.Since(cr.started))/float64(max(cr.deadline.Sub(cr.started), 1))), 1)
	}
	return status
}

func (cr *coordinatorRun) agentStatus(m agentInfo) AgentStatus {
	agent := AgentStatus{Name: m.Agent, State: Starting, Shapes: m.shapes, Problem: m.Problem}
	if m.Kind != nil {
		if kp := cr.progress.find(*m.Kind); kp != nil {
			agent.State, agent.Profile = Active, kp.profile.Name
			if kp.blocked != nil && m.isLive(cr.heartbeat) {
				agent.Problem = "it waits for another kind of machine to finish: " + kp.blocked.Error()
			}
		} else if name, ok := cr.waiting[m.Kind.queue(cr.run.ID)]; ok && m.isLive(cr.heartbeat) {
			agent.Problem = "its backends or their versions differ from those of the agents at work on " + name
		}
	}
	if agent.Problem != "" {
		agent.State = Failed
	} else if !m.isLive(cr.heartbeat) {
		agent.State = Gone
	}
	return agent
}

// complete reports that some kind has finished, that no other is still required,
// and that no agent is about to say which kind it is.
func (s Status) complete() bool {
	return slices.ContainsFunc(s.Kinds, func(k KindStatus) bool { return k.Done == k.Total }) &&
		!slices.ContainsFunc(s.Kinds, func(k KindStatus) bool { return k.required && k.Done < k.Total }) &&
		!slices.ContainsFunc(s.Agents, func(a AgentStatus) bool { return a.State == Starting })
}
