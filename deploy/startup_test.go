package deploy

import (
	"regexp"
	"strings"
	"testing"
)

// The temporary server that sets up a new volume answers on the socket, and not over TCP.
func TestPostgresIsCheckedOverTCP(t *testing.T) {
	for _, path := range []string{"../docker-compose.yml", "k8s/base/postgres/postgres.yaml"} {
		checks := regexp.MustCompile(`pg_isready.*`).FindAllString(read(t, path), -1)
		if len(checks) == 0 {
			t.Errorf("%s has no check", path)
		}
		for _, check := range checks {
			if !strings.Contains(check, "-h, 127.0.0.1") {
				t.Errorf("%s: %s", path, check)
			}
		}
	}
}
