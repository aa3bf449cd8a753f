package fleet

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// unlimited stands for no limit on a number of bytes.
const unlimited = math.MaxInt64

var (
	// errLimit is wrapped by the error for whatever a limit of NATS refuses.
	errLimit = errors.New("over a NATS limit")
	// errFull is the errLimit that freeing some storage may lift.
	errFull = fmt.Errorf("%w on storage", errLimit)
)

// refusals names the settings behind JetStream's error codes, since its own descriptions don't.
var refusals = map[jetstream.ErrorCode]struct {
	class    error
	settings string
}{
	10002: {errFull, "the account's max_file, max_mem, disk_max_stream_bytes or mem_max_stream_bytes"},
	10005: {errFull, "max_file_store or max_memory_store of the cluster's servers"},
	10023: {errFull, "the server's max_file_store or max_memory_store"},
	10028: {errFull, "the account's max_mem or the server's max_memory_store"},
	10047: {errFull, "the account's max_file or the server's max_file_store"},
	10077: {errFull, "the stream's max_bytes or the server's disk"},
	10122: {errFull, "the account's disk_max_stream_bytes or mem_max_stream_bytes"},
	10026: {errLimit, "the account's max_consumers; each machine class needs one"},
	10027: {errLimit, "the account's max_streams; convtune needs two"},
	10074: {errLimit, "the account's tiered limits, which allow no single replica"},
	10113: {errLimit, "the account's max_bytes_required"},
	10120: {errLimit, "the account's tiered limits"},
	10121: {errLimit, "max_ack_pending"},
}

// nameLimit adds the name of the limit that caused err, if one did.
func (c *Conn) nameLimit(err error) error {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		if r, ok := refusals[api.ErrorCode]; ok {
			return fmt.Errorf("%w (%s): %w", r.class, r.settings, err)
		}
	}
	var setting string
	switch text := strings.ToLower(fmt.Sprint(err)); {
	case errors.Is(err, nats.ErrMaxPayload), strings.Contains(text, "maximum payload"):
		setting = fmt.Sprintf("max_payload, of %d bytes", c.nc.MaxPayload())
	case strings.Contains(text, nats.MAX_SUBSCRIPTIONS_ERR):
		setting = "max_subscriptions; a coordinator needs three and an agent two"
	case strings.Contains(text, "connections exceeded"):
		setting = "max_connections"
	case strings.Contains(text, "maximum control line"):
		setting = "max_control_line"
	default:
		return err
	}
	return fmt.Errorf("%w (%s): %w", errLimit, setting, err)
}

// tierOf returns the account's limits for streams with the fewest replicas that it allows.
func tierOf(account *jetstream.AccountInfo) (tier jetstream.Tier, replicas int) {
	for _, name := range slices.Sorted(maps.Keys(account.Tiers)) {
		tier := account.Tiers[name]
		n, err := strconv.Atoi(strings.TrimPrefix(name, "R"))
		if err == nil && (tier.Limits.MaxStore != 0 || tier.Limits.MaxMemory != 0) {
			return tier, n
		}
	}
	return account.Tier, 1
}

// quota returns how many bytes of this storage the tier allows, and how many are in use.
func quota(tier jetstream.Tier, storage jetstream.StorageType) (limit, used int64) {
	limit, perStream, used := tier.Limits.MaxStore, tier.Limits.StoreMaxStreamBytes, int64(tier.Store)
	if storage == jetstream.MemoryStorage {
		limit, perStream, used = tier.Limits.MaxMemory, tier.Limits.MemoryMaxStreamBytes, int64(tier.Memory)
	}
	if limit < 0 {
		limit = unlimited
	}
	if perStream > 0 { // nats-server 2.9 holds all of an account's streams together to it
		limit = min(limit, perStream)
	}
	return limit, used
}
