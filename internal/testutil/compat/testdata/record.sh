#!/usr/bin/env bash
# Records what a released commit writes and answers, in a folder named after it.
# It needs git, Go, make, a C compiler, curl, and PyTorch in $CONVTUNE_PYTHON.
#
#	internal/testutil/compat/testdata/record.sh COMMIT
set -euo pipefail
commit=${1:?name the released commit}
here=$(dirname "$(realpath "$0")")
out=$here/$commit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git -C "$(git rev-parse --show-toplevel)" archive "$commit" | tar -x -C "$work"
cd "$work"
go build -o bin/ ./cmd/convtune
PATH=$work/bin:$PATH
mkdir -p "$out"
cp examples/worker.py "$out"

pinned=1,8,12,12,8,3,3,1,1,1,1,1
measured=1,4,9,9,4,3,3,1,1,1,1,1
unseen=1,64,56,56,128,3,3,1,1,1,1,1
small=(--seed 1 --bounds 'macs=..1e5')

convtune tune --profile builtin --samples 30 "${small[@]}" $measured
convtune pin --profile builtin $pinned native
convtune pin --profile builtin $unseen blocked
convtune pin --profile builtin --remove $unseen

convtune tune --profile nhwc --layout nhwc --include-setup --samples 8 "${small[@]}" $measured
convtune train --profile nhwc --max-leaves 2

convtune tune --profile backward --backends torch --pass backward-data --samples 12 "${small[@]}" $measured
convtune pin --profile backward $pinned torch.native

convtune tune --profile shard --backends native,blocked --samples 8 --shard 0/2 "${small[@]}"

# The worker's second version gives the profile a past.
worker=(--profile worker --backends native --worker 'python3 examples/worker.py')
convtune tune "${worker[@]}" --samples 6 "${small[@]}" $measured
sed -i 's/"version": "1"/"version": "2"/' examples/worker.py
convtune tune "${worker[@]}" --samples 0
convtune pin --profile worker $pinned example.loops

convtune bench --profile builtin --format csv $measured $pinned >table.csv
convtune import --profile imported --dtype float16 --threads 4 table.csv
convtune import --profile removed table.csv
convtune profiles --remove removed

convtune serve --listen 127.0.0.1:0 >announced &
server=$!
until url=$(grep -o 'http://[0-9.:]*' announced); do sleep 0.1; done
for shape in $pinned $measured $unseen $unseen; do
	curl -fsS "$url/dispatch?profile=builtin&shape=$shape"
done >"$out/served.jsonl"
curl -fsS "$url/snapshot" >"$out/snapshot.jsonl"
kill $server
wait $server

convtune export --profile builtin --format json -o "$out/model.json"
convtune bench --profile builtin --format json $measured -o "$out/bench.json"
convtune profiles --format json -o "$out/profiles.json"
for profile in builtin nhwc backward shard worker worker@previous imported; do
	convtune dispatch --profile $profile --format json $pinned $measured $unseen -o "$out/dispatch-$profile.json"
	convtune export --profile $profile --format csv -o "$out/timings-$profile.csv"
done
cp convtune.db "$out/store.db"

make wheel VERSION="$commit"
"$CONVTUNE_PYTHON" -m pip install --no-index --target site dist/*.whl
PYTHONPATH=site "$CONVTUNE_PYTHON" "$here/record.py" "$out/model.json" "$out/modules.pt"
