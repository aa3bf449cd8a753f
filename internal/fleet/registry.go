package fleet

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// roster keeps track of agents. Goroutines may share it.
type roster struct {
	mu      sync.Mutex
	members map[string]member
}

type member struct {
	hello
	heard  time.Time
	shapes int
}

// isLive reports that the agent was heard from lately.
func (m member) isLive(beat time.Duration) bool { return time.Since(m.heard) <= patience*beat }

func (r *roster) hear(h hello) {
	r.update(h.Agent, func(m *member) { m.hello, m.heard = h, time.Now() })
}

// credit counts an agent's shapes. They may be old, so they are no sign of life.
func (r *roster) credit(res result, shapes int) {
	r.update(res.Agent, func(m *member) {
		m.shapes += shapes
		if m.heard.IsZero() {
			m.hello = hello{Agent: res.Agent, Kind: &res.Kind}
		}
	})
}

func (r *roster) update(name string, change func(*member)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.members == nil {
		r.members = map[string]member{}
	}
	m := r.members[name]
	change(&m)
	r.members[name] = m
}

// list returns every agent that was ever heard of, by name.
func (r *roster) list() []member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.members), func(a, b member) int { return strings.Compare(a.Agent, b.Agent) })
}
