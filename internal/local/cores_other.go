//go:build !linux

package local

import "os/exec"

// startApart starts a process as usual. Only on Linux is it kept to some of the cores.
func startApart(process *exec.Cmd) error { return process.Start() }
