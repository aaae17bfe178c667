package api

import "time"

// Event is something that an operator would want on a timeline, such as a breaker opening.
type Event struct {
	At      time.Time `json:"at"`
	Service Service   `json:"service"`
	Text    string    `json:"text"`
}

// ReportEvents tells monitoring what happened. Events may be lost.
var ReportEvents = Endpoint[[]Event, None]{Service: Monitoring, Name: "report-events"}

// Status is one replica's account of itself.
type Status struct {
	Started time.Time `json:"started"`
	Ready   bool      `json:"ready"`
	// Problems names what the replica is working without, such as the bus.
	Problems []string `json:"problems"`
	// RulesVersion is zero while the default rules are in force.
	RulesVersion uint64             `json:"rules_version"`
	Dependencies []DependencyStatus `json:"dependencies"`
}

// DependencyStatus is the state of the guard around one dependency.
type DependencyStatus struct {
	Name    string `json:"name"`
	Breaker string `json:"breaker"`
	Busy    int    `json:"busy"`
	Size    int    `json:"size"`
}

// GetStatus is answered by every service.
var GetStatus = idempotent[None, Status]("", "get-status")
