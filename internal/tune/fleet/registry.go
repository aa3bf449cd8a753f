package fleet

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// registry keeps track of agents. Goroutines may share it.
type registry struct {
	mu     sync.Mutex
	agents map[string]agentInfo
}

type agentInfo struct {
	heartbeat
	lastSeen time.Time
	shapes   int
}

// isLive reports that the agent was heard from lately.
func (m agentInfo) isLive(heartbeat time.Duration) bool {
	return time.Since(m.lastSeen) <= ackWait*heartbeat
}

func (r *registry) onHeartbeat(h heartbeat) {
	r.update(h.Agent, func(m *agentInfo) { m.heartbeat, m.lastSeen = h, time.Now() })
}

// countShapes counts an agent's shapes. They may be old, so they are no sign of life.
func (r *registry) countShapes(res result, shapes int) {
	r.update(res.Agent, func(m *agentInfo) {
		m.shapes += shapes
		if m.lastSeen.IsZero() {
			m.heartbeat = heartbeat{Agent: res.Agent, Class: &res.Class}
		}
	})
}

func (r *registry) update(name string, change func(*agentInfo)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents == nil {
		r.agents = map[string]agentInfo{}
	}
	m := r.agents[name]
	change(&m)
	r.agents[name] = m
}

// list returns every agent that was ever heard of, by name.
func (r *registry) list() []agentInfo {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.agents), func(a, b agentInfo) int { return strings.Compare(a.Agent, b.Agent) })
}
