package fleet

import (
	"slices"
	"time"

	"github.com/convtune/convtune/profile"
)

// Status is how far a run has come.
type Status struct {
	Classes    []ClassStatus // in the order that they turned up
	Agents     []AgentStatus // by name
	Share      float64       // of the shapes or of the time allowed, whichever is more
	Final      bool          // the run is over
	Duplicates int           // samples that were dropped, because the store had their shape
	// Problem says why the run is not advancing. It is nil if the run only waits for agents.
	Problem error
}

// Shapes counts those of all classes.
func (s Status) Shapes() (done, total int) {
	for _, k := range s.Classes {
		done, total = done+k.Done, total+k.Total
	}
	return done, total
}

// ClassStatus is how far one machine class has come.
type ClassStatus struct {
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
	for _, cp := range cr.progress.classes {
		status.Classes = append(status.Classes, ClassStatus{
			Profile: cp.profile, Done: len(cp.shapes) - cp.remaining, Total: len(cp.shapes),
			Added: cp.added, Renewed: cp.renewed, required: cp.required,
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
	if m.Class != nil {
		if cp := cr.progress.find(*m.Class); cp != nil {
			agent.State, agent.Profile = Active, cp.profile.Name
			if cp.blocked != nil && m.isLive(cr.interval) {
				agent.Problem = "it waits for another machine class to finish: " + cp.blocked.Error()
			}
		} else if name, ok := cr.waiting[m.Class.queue(cr.run.ID)]; ok && m.isLive(cr.interval) {
			agent.Problem = "its backends or their versions differ from those of the agents at work on " + name
		}
	}
	if agent.Problem != "" {
		agent.State = Failed
	} else if !m.isLive(cr.interval) {
		agent.State = Gone
	}
	return agent
}

// complete reports that some class has finished, that no other is still required,
// and that no agent is about to say which class it is.
func (s Status) complete() bool {
	return slices.ContainsFunc(s.Classes, func(k ClassStatus) bool { return k.Done == k.Total }) &&
		!slices.ContainsFunc(s.Classes, func(k ClassStatus) bool { return k.required && k.Done < k.Total }) &&
		!slices.ContainsFunc(s.Agents, func(a AgentStatus) bool { return a.State == Starting })
}
