//go:build integration

package torch_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/torch"
)

func TestLayersOfResNet50(t *testing.T) {
	listing, err := torch.List(t.Context(), "", "torchvision.models:resnet50", image)
	if err != nil {
		t.Fatal(err)
	}
	layers := listing.Layers
	got, want := map[conv.Shape]int{}, map[conv.Shape]int{}
	for _, l := range layers {
		got[l.Shape] += l.Count
	}
	for _, l := range testutil.Must(fuzzer.Network("resnet50")) {
		want[l.Shape] += l.Count
	}
	if !maps.Equal(got, want) || layers[1].Names[0] != "layer1.0.conv1" {
		t.Errorf("got %v, want %v", layers, want)
	}
}

func TestLayersOfAnOddModel(t *testing.T) {
	t.Chdir("testdata")
	inputs := []torch.Input{{Name: "sound", Dims: []int{2, 100}}, {Dims: []int{2, 3, 8, 10}}}
	listing, err := torch.List(t.Context(), "", "odd:Odd", inputs)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, l := range listing.Layers {
		got = append(got, fmt.Sprint(l.Names, l.Shape))
	}
	want := []string{
		"[same] n=2,c=3,h=8,w=10,m=8,kh=2,kw=4,pw=1,pb=1,pr=2",
		"[reflect] 2,8,10,12,8,3,3,1,1,0,0,2",
		"[reflect] 2,8,10,12,8,3,3,1,1,0,0,2",
		"[up] n=2,c=8,h=8,w=10,m=4,kh=3,kw=3,sh=2,sw=2,ph=1,pw=1,groups=2,transposed=1,oph=1,opw=1",
		"[] 2,4,16,20,5,1,1,2,2,0,0,1",
		"[audio] c=2,h=1,w=100,m=6,kh=1,kw=5,sw=2,pw=4,dw=2",
	}
	if !slices.Equal(got, want) || listing.Volumetric != 1 {
		t.Errorf("got %q and %d skipped, want %q and 1", got, listing.Volumetric, want)
	}
	if left := listing.Unpatchable; len(left) != 1 || left[0].Shape.M != 5 {
		t.Errorf("the export would leave %v alone, want the functional call", left)
	}
}

func TestLayersNamesTheCause(t *testing.T) {
	t.Chdir("testdata")
	for spec, want := range map[string]string{
		"absent:f": "No module named 'absent'", "odd:number": "returned int", "odd:Odd": "sound",
		"odd:dies": "last words", "torch.nn:ReLU": "no 1-D or 2-D convolution",
	} {
		if _, err := torch.List(t.Context(), "", spec, image); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want an error about %q", spec, err, want)
		}
	}
}

func listCaller(t *testing.T, name string) (listing torch.Listing, layers []string) {
	t.Helper()
	t.Chdir("testdata")
	listing, err := torch.List(t.Context(), "", "callers:"+name, []torch.Input{{Name: "input", Dims: []int{1, 4, 8, 8}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range listing.Layers {
		layers = append(layers, fmt.Sprint(l.Names, l.Shape))
	}
	return listing, layers
}

func TestLayersHoweverTheyAreCalled(t *testing.T) {
	listing, got := listCaller(t, "Listed")
	want := []string{
		"[] 1,4,8,8,1,3,3,2,2,1,1,1",
		"[] 1,4,8,8,2,1,1,1,1,0,0,2",
		"[] c=4,h=1,w=8,m=3,kh=1,kw=3,sw=2,pw=1,transposed=1,opw=1",
		"[] c=4,h=8,w=8,m=4,kh=2,kw=2,sh=2,sw=2,transposed=1",
		"[] 1,4,8,8,5,3,3,1,1,0,0,1",
		"[] 1,4,8,8,6,1,1,2,2,0,0,1",
		"[] 1,4,8,8,7,1,1,2,2,0,0,1",
		"[script.0] 1,4,8,8,8,3,3,1,1,0,0,1",
		"[trace.0] 1,4,8,8,9,3,3,1,1,0,0,1",
		"[] 1,4,8,8,10,3,3,1,1,0,0,1",
		"[export.0] c=4,h=8,w=8,m=11,kh=2,kw=2,pb=1,pr=1",
		"[core.0] 1,4,8,8,12,3,3,1,1,0,0,1",
		"[] 1,4,8,8,13,1,1,1,1,0,0,1",
		"[] 1,4,8,8,14,3,3,1,1,1,1,2",
		"[int8] 1,4,8,8,15,3,3,2,2,0,0,1",
		"[int8_1d] c=4,h=1,w=8,m=16,kh=1,kw=3,pw=1,dw=2",
		"[int8_up] c=4,h=8,w=8,m=17,kh=2,kw=2,sh=2,sw=2,transposed=1",
		"[cast] 1,4,8,8,18,1,1,1,1,0,0,1",
	}
	if !slices.Equal(got, want) || listing.Volumetric != 1 || len(listing.Warnings) > 0 {
		t.Errorf("got %q, %d skipped and warnings %q; want %q, 1 and none", got, listing.Volumetric, listing.Warnings, want)
	}
	if dtypes := map[string]int{"float32": 13, "int8": 4, "bfloat16": 1}; !maps.Equal(listing.DTypes, dtypes) {
		t.Errorf("got dtypes %v, want %v", listing.DTypes, dtypes)
	}
	if len(listing.Unpatchable) != len(want)-1 {
		t.Errorf("the export would leave %v alone, want all but the last", listing.Unpatchable)
	}
}

func TestLayersOfAConvertedModel(t *testing.T) {
	for _, name := range []string{"exported", "scripted"} {
		t.Run(name, func(t *testing.T) {
			if _, got := listCaller(t, name); !slices.Equal(got, []string{"[0] 1,4,8,8,1,3,3,1,1,0,0,1"}) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestHiddenLayersAreWarnedOf(t *testing.T) {
	listing, got := listCaller(t, "Hidden")
	if !slices.Equal(got, []string{"[seen.0] 1,4,8,8,1,3,3,1,1,0,0,1"}) {
		t.Errorf("got %q", got)
	}
	want := []string{"TorchScript", "demo::block", "aten::conv_tbc", "torchvision::deform_conv2d", "other threads"}
	if !slices.EqualFunc(listing.Warnings, want, strings.Contains) {
		t.Errorf("got warnings %q, want one each about %q", listing.Warnings, want)
	}
}
