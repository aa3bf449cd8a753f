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
	awaited     bool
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

func (s *session) status() Status {
	status := Status{Duplicates: s.ledger.duplicates}
	for _, a := range s.ledger.accounts {
		status.Kinds = append(status.Kinds, KindStatus{a.profile, len(a.done) - a.missing, len(a.done), a.added, a.awaited})
	}
	for _, m := range s.roster.list() {
		status.Agents = append(status.Agents, s.agentStatus(m))
	}
	return status
}

func (s *session) agentStatus(m member) AgentStatus {
	agent := AgentStatus{Name: m.Agent, State: Starting, Shapes: m.shapes, Problem: m.Problem}
	if m.Kind != nil {
		if a, own := s.ledger.find(*m.Kind); own {
			agent.State, agent.Profile = Active, a.profile.Name
		} else if a != nil && m.isLive(s.beat) {
			agent.Problem = "its backends' versions differ from those of the agents at work on " + a.profile.Name
		}
	}
	if agent.Problem != "" {
		agent.State = Failed
	} else if !m.isLive(s.beat) {
		agent.State = Gone
	}
	return agent
}

// complete reports that some kind has finished, that no other is still awaited,
// and that no agent is about to say which kind it is.
func (s Status) complete() bool {
	return slices.ContainsFunc(s.Kinds, func(k KindStatus) bool { return k.Done == k.Total }) &&
		!slices.ContainsFunc(s.Kinds, func(k KindStatus) bool { return k.awaited && k.Done < k.Total }) &&
		!slices.ContainsFunc(s.Agents, func(a AgentStatus) bool { return a.State == Starting })
}
