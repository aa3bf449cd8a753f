package onednn

import "errors"

var errWindows = errors.New("convtune-onednn loads oneDNN only on Linux and macOS; on Windows, run it under WSL")

func goString(*byte) string { return "" }

func loadLibrary(string) (uintptr, error) { return 0, errWindows }

func findSymbol(uintptr, string) (uintptr, error) { return 0, errWindows }
