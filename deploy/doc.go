// Package deploy holds the tests of the compose stack, the alerts and the Kubernetes manifests.
// Those that need Docker or a tool have the build tag stack; the Makefile runs them.
package deploy
