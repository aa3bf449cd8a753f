# build, run and test need only Go. .ci/run installs what the other targets need.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LISTEN  ?= 127.0.0.1:8080
DB      ?= convtune.db
PYTHON  := $(or $(CONVTUNE_PYTHON),python3)

BUILD := CGO_ENABLED=0 go build -trimpath \
	-ldflags '-s -w -X github.com/convtune/convtune/internal/cli.version=$(VERSION)'
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64
# Tools are modules of their own, so that users never depend on them.
MODULES = . $(dir $(shell find .ci internal -name go.mod))

.PHONY: build lib wheel run test test-integration lint typecheck generate bench models dist clean

build:
	$(BUILD) -o bin/ ./cmd/...

# The C library is all that needs cgo, and so a C compiler.
LIBRARY = lib/libconvtune.$(if $(filter darwin,$(shell go env GOOS)),dylib,so)
lib:
	CGO_ENABLED=1 go build -trimpath -ldflags '-s -w' -buildmode=c-shared -o $(LIBRARY) ./cmd/libconvtune
	rm lib/libconvtune.h
	cp cmd/libconvtune/convtune.h cmd/libconvtune/convtune_worker.h lib/

wheel:
	rm -rf build dist/convtune-*.whl
	CONVTUNE_VERSION='$(VERSION)' $(PYTHON) -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist .

# An answer is a fallback until this machine has a model of its own.
run: build
	@if bin/convtune dispatch --db '$(DB)' --model-only --format json c=8,h=8,w=8,m=8,k=3 2>/dev/null | \
		grep -q '"source": *"fallback"'; then bin/convtune tune --db '$(DB)' net:resnet50 --budget 60s; fi
	bin/convtune serve --db '$(DB)' --listen '$(LISTEN)'

# lint has go vet's checks, which from a cold cache would analyse every dependency.
test:
	go test -vet=off ./...

# Runs the tests that are declared in files with the integration tag. Many reserve cores
# or wait on timers, so packages run one at a time, but for the files in SIDE_BY_SIDE.
INTEGRATION = $(shell grep -rl --include '*_test.go' '^//go:build .*integration' .)
SIDE_BY_SIDE := ./internal/infer/% ./internal/cpu/% ./internal/formats/% ./internal/report/% ./kernels/% ./model/% \
	./internal/worker/torch/layers_%
integration = go test -vet=off -tags integration -timeout 30m $(sort $(dir $1)) \
	-run "^($$(sed -En 's/^func ((Test|Example|Fuzz)[^(]*).*/\1/p' $1 | paste -sd '|' -))$$"
test-integration:
	$(call integration,$(filter $(SIDE_BY_SIDE),$(INTEGRATION)))
	$(call integration,$(filter-out $(SIDE_BY_SIDE),$(INTEGRATION))) -p 1 -parallel 8

# golangci-lint includes go vet's checks, but leaves out generated files and assembly.
lint:
	for module in $(MODULES); do (cd $$module && golangci-lint run) || exit; done
	go vet ./internal/cpu/simd
	ruff check
	ruff format --check
	mypy $$(git ls-files '*.py' '*.pyi' ':!*/testdata/*' ':!python/test_*')

typecheck:
	go run -C .ci/typecheck . '$(CURDIR)' $(PLATFORMS)

generate:
	go generate ./...

bench:
	go run ./benchmarks/networks
	go run ./benchmarks/cliffs

# Retrains the embedded models of one instruction set, on a quiet machine. A budget
# favours small shapes, so a second run adds large ones. The benchmark supplies the
# kinds that the fuzzer seldom draws; its own seed is 1, so its shapes stay unseen.
ISA ?= avx2
ifeq ($(ISA),portable) # several times slower, so on smaller shapes
RARE_SHAPES  ?= -shapes 250 -min-macs 1e5 -max-macs 5e6
USUAL_SHAPES ?= --budget 70s --bounds macs=..1e7
LARGE_SHAPES ?= --budget 40s --bounds macs=5e6..1e8
endif
INT8_SHAPES  ?= --budget 120s --bounds transposed=0,macs=1e5..3e8
RARE_SHAPES  ?= -shapes 1200 -max-macs 1.5e8
USUAL_SHAPES ?= --budget 6m
LARGE_SHAPES ?= --budget 160s --bounds macs=5e7..2e9
models: models-nchw models-nhwc $(if $(filter avx2,$(ISA)),models-int8)
# One int8 model serves every instruction set.
models-int8: build
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	CONVTUNE_ISA=avx2 bin/convtune tune --db "$$work/store.db" --dtype int8 --seed 2 $(INT8_SHAPES) && \
	bin/convtune export --db "$$work/store.db" --dtype int8 --format json -o internal/decide/resolve/embedded/avx2-int8.json
models-%: tune = CONVTUNE_ISA=$(ISA) bin/convtune tune --db "$$work/store.db" --layout $*
models-%: build
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	go run ./benchmarks/cliffs -list -seed 2 -rare 1 $(RARE_SHAPES) >"$$work/rare.txt" && \
	$(tune) --seed 2 $(USUAL_SHAPES) "$$work/rare.txt" && \
	$(tune) --seed 3 --samples 3000 $(LARGE_SHAPES) && \
	bin/convtune export --db "$$work/store.db" --format json -o internal/decide/resolve/embedded/$(ISA)-$*.json

dist: $(PLATFORMS:%=dist-%)

# convtune-onednn loads a shared library, which it cannot do on Windows.
dist-%: os = $(word 1,$(subst -, ,$*))
dist-%: arch = $(word 2,$(subst -, ,$*))
dist-%: name = convtune-$(or $(VERSION),dev)-$*
dist-%: windows = $(filter windows,$(os))
dist-%:
	rm -rf dist/$(name) && mkdir -p dist/$(name)
	GOOS=$(os) GOARCH=$(arch) $(BUILD) -o dist/$(name)/ $(if $(windows),./cmd/convtune,./cmd/...)
	cp -R README.md CHANGELOG.md docs deploy examples $(wildcard LICENSE*) dist/$(name)/
	cd dist && $(if $(windows),zip -qr -FS $(name).zip,tar -czf $(name).tar.gz) $(name)
	rm -rf dist/$(name)

clean:
	rm -rf bin build lib dist
