// Package host runs a service. It owns what every service would otherwise repeat: settings, logs, metrics,
// health, the inbound order, live rules, faults and shutdown.
//
// A service is a [Service] value, whose Start function builds it from an [Env].
package host

import (
	"slices"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/pkg/guard"
)

// Service describes a service. All but Start is data, so that rules and faults can be checked without running it.
type Service struct {
	Name api.Service
	// Start binds calls, adds routes and starts background work. It must not wait for anything outside the process.
	Start        func(*Env) error
	Dependencies []Dependency
	// Protections are the service's own that can be switched off, such as "spool".
	Protections []string
	// FaultTargets are the further names that it passes to Env.Faults, such as "carrier.swift".
	FaultTargets []string
	// Public gives it a second port, for clients outside the shop.
	Public bool
	// LongestReply is when a reply that is still being made or sent is cut off. Zero means a minute.
	LongestReply time.Duration
}

// Dependency is something that a service calls, and the policy under which it does.
type Dependency struct {
	// Name is unique within the caller. The rules put the caller's name before it: gateway/catalog.
	Name string
	// Service is empty for a database or a cache.
	Service api.Service
	// Group names the replicas reserved for this caller, as in catalog-checkout. If there are none it uses the ordinary ones.
	Group string
	// Members makes this a family, with a guard for each member.
	Members []string
	Policy  guard.Policy
}

// Member returns one of a family, named like channel.c07.
func (d Dependency) Member(name string) Dependency {
	d.Name, d.Members = d.Name+"."+name, nil
	return d
}

// dependencies lists everything that the service calls, with families spelled out.
func (s Service) dependencies() []Dependency {
	all := []Dependency{eventsDependency}
	for _, d := range s.Dependencies {
		if len(d.Members) == 0 {
			all = append(all, d)
		}
		for _, member := range d.Members {
			all = append(all, d.Member(member))
		}
	}
	return all
}

// Shop is every service.
type Shop []Service

// Policies returns every dependency's policy under its name in the rules.
func (shop Shop) Policies() map[string]guard.Policy {
	policies := map[string]guard.Policy{}
	for _, s := range shop {
		for _, d := range s.dependencies() {
			policies[string(s.Name)+"/"+d.Name] = d.Policy
		}
	}
	return policies
}

// Targets lists what can be given a fault, sorted. So can a single replica, as in search.2.
func (shop Shop) Targets() []string {
	targets := []string{"bus"}
	for _, s := range shop {
		targets = append(append(targets, string(s.Name)), s.FaultTargets...)
		if slices.ContainsFunc(s.Dependencies, func(d Dependency) bool { return d.Name == "db-writes" }) {
			targets = append(targets, string(s.Name)+".db", string(s.Name)+".db-writes")
		}
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// Protections lists what a fault of kind off can switch off, sorted.
func (shop Shop) Protections() []string {
	var names []string
	for _, s := range shop {
		own := append([]string{shedding, deadlines, eventQueue}, s.Protections...)
		for _, d := range s.Dependencies {
			for _, part := range policyParts {
				if part.without(d.Policy) != d.Policy {
					own = append(own, d.Name+"."+part.name)
				}
			}
			if d.Service != "" {
				own = append(own, d.Name+"."+balancing)
			}
		}
		for _, name := range own {
			names = append(names, string(s.Name)+"."+name)
		}
	}
	slices.Sort(names)
	return names
}

// Groups lists the names under which replicas can be started: the services, and reserved groups such as catalog-checkout.
func (shop Shop) Groups() map[string]api.Service {
	groups := map[string]api.Service{}
	for _, s := range shop {
		groups[string(s.Name)] = s.Name
		for _, d := range s.Dependencies {
			if d.Group != "" {
				groups[string(d.Service)+"-"+d.Group] = d.Service
			}
		}
	}
	return groups
}
