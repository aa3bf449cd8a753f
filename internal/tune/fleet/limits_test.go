package fleet

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestTierHasStorageAndTheFewestReplicas(t *testing.T) {
	files := func(bytes int64) jetstream.Tier {
		return jetstream.Tier{Limits: jetstream.AccountLimits{MaxStore: bytes}}
	}
	for name, tt := range map[string]struct {
		account  jetstream.AccountInfo
		replicas int
		limit    int64
	}{
		"no tiers":           {jetstream.AccountInfo{Tier: files(-1)}, 1, unlimited},
		"two tiers":          {jetstream.AccountInfo{Tiers: map[string]jetstream.Tier{"R1": files(10), "R3": files(30)}}, 1, 10},
		"the first is empty": {jetstream.AccountInfo{Tiers: map[string]jetstream.Tier{"R1": files(0), "R3": files(30)}}, 3, 30},
	} {
		tier, replicas := tierOf(&tt.account)
		if limit, _ := quota(tier, jetstream.FileStorage); replicas != tt.replicas || limit != tt.limit {
			t.Errorf("%s: %d replicas in %d bytes, want %d in %d", name, replicas, limit, tt.replicas, tt.limit)
		}
	}
}
