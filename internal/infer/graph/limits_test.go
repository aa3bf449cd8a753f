package graph

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func functionOf(name string, nodes ...[]byte) []byte {
	return message(25, str(1, name), str(10, "my"), str(4, "a"), str(5, "b"), slices.Concat(nodes...))
}

func TestFunctionsCannotRunAway(t *testing.T) {
	call := message(7, nodeFields("b = my:F a"))
	file := append(graphOf(op("y = my:F x")), functionOf("F", message(7, nodeFields("d = Sum"+strings.Repeat(" a", 1000))), call, call)...)
	if _, err := decode(file); !errors.Is(err, errTooManySteps) {
		t.Errorf("got %v", err)
	}
}

func TestStepsAreCountedExactly(t *testing.T) {
	// A call takes 3 steps, the function's input and output 2, and its node 995.
	body := functionOf("F", message(7, nodeFields("b = Sum"+strings.Repeat(" a", 993))))
	calls := bytes.Repeat(op("y = my:F x"), MaxSteps/1000)
	if _, err := decode(append(modelOf(calls), body...)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := decode(append(modelOf(calls, output("y")), body...)); !errors.Is(err, errTooManySteps) {
		t.Errorf("one past the limit: %v", err)
	}
}

func TestBothBranchesCount(t *testing.T) {
	body := functionOf("F", message(7, nodeFields("b = Sum"+strings.Repeat(" a", 993))))
	calls := bytes.Repeat(op("y = my:F x"), MaxSteps/2000)
	file := modelOf(op("y = If x", graphAttr("then_branch", calls), graphAttr("else_branch", calls)))
	if _, err := decode(append(file, body...)); !errors.Is(err, errTooManySteps) {
		t.Errorf("got %v", err)
	}
}

func TestALargeGraphIsRefusedAtTheLimit(t *testing.T) {
	file := modelOf(bytes.Repeat(op("y = Sum"+strings.Repeat(" a", 1000)), 2*MaxSteps/1000))
	source := bytes.NewReader(file)
	if _, err := Read(bufio.NewReader(source), source); !errors.Is(err, errTooManySteps) || source.Len() < len(file)/3 {
		t.Errorf("got %v with %d bytes of %d unread", err, source.Len(), len(file))
	}
}

func TestAGraphMayKeepOnlySoMuch(t *testing.T) {
	node := message(1, str(3, strings.Repeat("n", maxNameBytes)))
	d := &decoder{in: bufio.NewReader(bytes.NewReader(modelOf(node))), kept: maxKeptBytes - maxNameBytes}
	if _, err := read(d); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestAStreamReadsLikeAFile(t *testing.T) {
	long := strings.Repeat("n", maxNameBytes)
	file := graphOf(message(5, varints(1, 1<<16, 4, 1, 1), str(8, "big"), message(9, make([]byte, 1<<20))), op(long+" = Conv x big"))
	stream := func(file []byte) (*Model, error) {
		pipe := io.MultiReader(bytes.NewReader(file))
		return Read(bufio.NewReader(pipe), pipe)
	}
	if m, err := stream(file); err != nil || m.Graph.Constants["big"].Size() != 1<<18 || m.Graph.Nodes[0].Name != long {
		t.Errorf("whole: %v", err)
	}
	if _, err := stream(file[:len(file)/2]); !errors.Is(err, errTruncated) {
		t.Errorf("truncated inside its weights: %v", err)
	}
}

type countingReader struct {
	io.ReadSeeker
	bytes int
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.ReadSeeker.Read(p)
	r.bytes += n
	return n, err
}

func TestWeightsAreNotRead(t *testing.T) {
	file := graphOf(op("c = Conv x big"), message(5, varints(1, 1<<16, 4, 1, 1), str(8, "big"), message(9, make([]byte, 1<<20))))
	source := &countingReader{ReadSeeker: bytes.NewReader(file)}
	if _, err := Read(bufio.NewReader(source), source); err != nil || source.bytes > 1<<14 {
		t.Errorf("read %d bytes of %d: %v", source.bytes, len(file), err)
	}
	if _, err := decode(file[:len(file)-1]); err == nil {
		t.Error("a file cut inside its weights was accepted")
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	file := graphOf(op("c = Conv x w"))
	for n := range len(file) {
		if _, err := decode(file[:n]); err == nil {
			t.Errorf("accepted %d of %d bytes", n, len(file))
		}
	}
}
