package spool

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	suffix = ".spool"
	// lockPatience bounds the wait for a process that froze while it held the folder's lock.
	lockPatience = 10 * time.Second
)

// Adopt takes over the files in the folder that no process holds, and returns how many entries they had.
// Call it every few seconds. A file that cannot be read is reported and left alone.
//
// An adopted file is kept open until it is drained, not copied: that needs no disk space, and an entry
// never moves from one file to another behind the back of somebody who is looking for it.
func (s *Spool) Adopt(ctx context.Context) (entries int64, err error) {
	if others, err := s.others(); err != nil || len(others) == 0 {
		return 0, err
	}
	s.replaying.Lock()
	defer s.replaying.Unlock()
	select {
	case <-s.closing:
		return 0, ErrClosed
	default:
	}
	err = s.inFolder(ctx, func() (err error) {
		entries, err = s.adopt()
		return errors.Join(err, s.removeDrained())
	})
	return entries, err
}

// Unsearched returns the files in the folder that are not among searched. To be sure that a key is spooled
// nowhere, call [Spool.Find] in every process, then check that their files leave nothing unsearched.
func (s *Spool) Unsearched(searched []string) ([]string, error) {
	listing, err := os.ReadDir(s.config.Dir)
	var names []string
	for _, entry := range listing {
		if name := entry.Name(); strings.HasSuffix(name, suffix) && !slices.Contains(searched, name) {
			names = append(names, name)
		}
	}
	return names, err
}

// others returns the files that this spool does not hold.
func (s *Spool) others() ([]string, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var held []string
	for _, f := range s.files {
		held = append(held, f.name)
	}
	return s.Unsearched(held)
}

// inFolder runs fn while no other process makes, opens or removes a file. Without the lock, one process
// could open a file just as another removes it, and then write entries that no name leads to.
func (s *Spool) inFolder(ctx context.Context, fn func() error) error {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock := flock.New(filepath.Join(s.config.Dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", s.config.Dir, err)
	}
	defer lock.Close()
	return fn()
}

// openFiles carries on in an adopted file if there is one, so that a crash loop does not pile up files.
func (s *Spool) openFiles() error {
	_, _ = s.adopt() // One damaged file must not keep the others shut. The next Adopt reports it.
	if len(s.files) == 0 {
		f, err := createFile(s.config.Dir)
		if err != nil {
			return err
		}
		s.files = []*file{f}
	}
	s.own = s.files[len(s.files)-1]
	return nil
}

func (s *Spool) adopt() (entries int64, err error) {
	others, err := s.others()
	for _, name := range others {
		f, openErr := openFile(s.config.Dir, name)
		if errors.Is(openErr, bolterrors.ErrTimeout) {
			continue // Its process is alive.
		}
		if openErr != nil {
			err = errors.Join(err, fmt.Errorf("adopt %s: %w", filepath.Join(s.config.Dir, name), openErr))
			continue
		}
		entries += f.entries.Load()
		s.mu.Lock()
		s.files = slices.Insert(s.files, 0, f)
		s.mu.Unlock()
	}
	s.adopted.Add(uint64(entries))
	return entries, err
}

func (s *Spool) removeDrained() error {
	return s.release(func(f *file) bool { return f != s.own && f.empty() }, (*file).remove)
}

// release lets go of the chosen files, by closing or removing them.
func (s *Spool) release(chosen func(*file) bool, let func(*file) error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var kept []*file
	for _, f := range s.files {
		if chosen(f) {
			err = errors.Join(err, let(f))
		} else {
			kept = append(kept, f)
		}
	}
	s.files = kept
	return err
}

// createFile gives a file its real name only once it is whole, so that a crash cannot leave a damaged one.
// It needs the folder's lock.
func createFile(dir string) (*file, error) {
	draft := filepath.Join(dir, "draft")
	if err := os.RemoveAll(draft); err != nil {
		return nil, err
	}
	f, err := openFile(dir, filepath.Base(draft))
	if err != nil {
		return nil, err
	}
	name := strings.ToLower(rand.Text()) + suffix
	// A synced file whose name is not synced can vanish in a power cut, and so can a new folder.
	if err := errors.Join(f.close(), os.Rename(draft, filepath.Join(dir, name)), syncDir(dir), syncDir(filepath.Dir(dir))); err != nil {
		return nil, err
	}
	return openFile(dir, name)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" { // It cannot sync a folder.
		return nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
