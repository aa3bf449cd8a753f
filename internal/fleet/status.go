package fleet

import (
	"slices"

	"github.com/convtune/convtune/profile"
)

// Status is how far a run has come.
type Status struct {
	Kinds      []KindStatus  // in the order that they turned up
	Agents     []AgentStatus // by name
	Duplicates int           // samples that were dropped, because the store had their shape
}

// KindStatus is how far one kind of machine has come.
type KindStatus struct {
	Profile     profile.Profile
	Done, Total int              // shapes
	Added       []profile.Sample // the part of Done that is new since the coordinator started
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

func (s *coordinatorRun) status() Status {
	status := Status{Duplicates: s.progress.duplicates}
	for _, a := range s.progress.kinds {
		status.Kinds = append(status.Kinds, KindStatus{a.profile, len(a.done) - a.missing, len(a.done), a.added, a.required})
	}
	for _, m := range s.registry.list() {
		status.Agents = append(status.Agents, s.agentStatus(m))
	}
	return status
}

func (s *coordinatorRun) agentStatus(m agentInfo) AgentStatus {
	agent := AgentStatus{Name: m.Agent, State: Starting, Shapes: m.shapes, Problem: m.Problem}
	if m.Kind != nil {
		if a, own := s.progress.find(*m.Kind); own {
			agent.State, agent.Profile = Active, a.profile.Name
		} else if a != nil && m.isLive(s.heartbeat) {
			agent.Problem = "its backends' versions differ from those of the agents at work on " + a.profile.Name
		}
	}
	if agent.Problem != "" {
		agent.State = Failed
	} else if !m.isLive(s.heartbeat) {
		agent.State = Gone
	}
	return agent
}

// complete reports that some kind has finished, that no other is still awaited,
// and that no agent is about to say which kind it is.
func (s Status) complete() bool {
	return slices.ContainsFunc(s.Kinds, func(k KindStatus) bool { return k.Done == k.Total }) &&
		!slices.ContainsFunc(s.Kinds, func(k KindStatus) bool { return k.required && k.Done < k.Total }) &&
		!slices.ContainsFunc(s.Agents, func(a AgentStatus) bool { return a.State == Starting })
}
