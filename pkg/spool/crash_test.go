//go:build unix

package spool_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/watertight-shop/watertight/pkg/spool"
)

func TestAcknowledgedEntriesSurviveKills(t *testing.T) {
	if dir := os.Getenv("SPOOL_WRITER_DIR"); dir != "" {
		s := open(t, roomy(dir))
		for i := range 100_000 {
			key := fmt.Sprint(os.Getpid(), "/", i)
			put(t, s, key)
			fmt.Println(key)
		}
		return
	}
	dir := t.TempDir()
	var acknowledged []string
	for round := range 4 {
		writer := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), "SPOOL_WRITER_DIR="+dir)
		out, err := writer.StdoutPipe()
		if err == nil {
			err = writer.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		for n, lines := 0, bufio.NewScanner(out); lines.Scan(); n++ {
			acknowledged = append(acknowledged, lines.Text())
			if n == 5+round {
				_ = writer.Process.Kill() // It is in the middle of its next entry.
			}
		}
		if err := writer.Wait(); err == nil {
			t.Fatal("the writer finished before it was killed")
		}
	}
	// An entry that was cut off before its acknowledgement may be there or not.
	replayed := slices.DeleteFunc(drain(t, open(t, roomy(dir))), func(key string) bool { return !slices.Contains(acknowledged, key) })
	wantKeys(t, replayed, acknowledged...)
}

func TestAWriteToAFullDiskIsNotAcknowledged(t *testing.T) {
	dir := t.TempDir()
	s := open(t, roomy(dir))
	put(t, s, "a")
	if err := putWithinFileSize(t, s, "b"); err == nil {
		t.Fatal("an entry larger than the disk was acknowledged")
	}
	put(t, s, "c")
	shut(t, s)
	wantKeys(t, drain(t, open(t, roomy(dir))), "a", "c")
}

// putWithinFileSize puts 4 MB while this process may not grow a file past 1 MB.
func putWithinFileSize(t *testing.T, s *spool.Spool, key string) error {
	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual) //nolint:errcheck // It was in force a moment ago.
	_, err := s.Put(t.Context(), key, make([]byte, 4<<20))
	return err
}
