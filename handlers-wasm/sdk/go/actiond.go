// Package actiond lets you write an actiond handler as one function from approved parameters to a result.
package actiond

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Kind says what a failure means for the proposal.
type Kind uint8

const (
	Invalid   Kind = iota // The parameters are wrong; the agent should propose something else.
	Rejected              // The upstream refused for good.
	Transient             // A passing fault. The host tries again only where that cannot repeat a write.
	Unknown               // The action may have taken effect; a person resolves it.
)

// Failure is why a handler has no result. The agent reads the message.
type Failure struct {
	Kind    Kind
	Message string
}

func (failure *Failure) Error() string { return failure.Message }

// Fail makes a failure, with its message formatted as by fmt.Sprintf.
func Fail(kind Kind, format string, arguments ...any) error {
	return &Failure{kind, fmt.Sprintf(format, arguments...)}
}

// Call is one attempt at one approved proposal.
type Call struct {
	ProposalID     string
	Action         string
	Target         string
	Agent          string
	User           string // The person whom the agent acts for, or empty.
	IdempotencyKey string // The same on every attempt. The host fills an upstream's idempotency header by itself.
	Attempt        int    // Counts from 1.

	params   string
	context  string
	baseURLs map[string]string
}

// Settings reads the manifest's [settings] table into the value that into points to.
func (call *Call) Settings(into any) error { return call.fromContext("settings", into) }

// Facts reads the facts that the manifest's egress rules name.
func (call *Call) Facts(into any) error { return call.fromContext("facts", into) }

func (call *Call) fromContext(key string, into any) error {
	context := map[string]json.RawMessage{key: []byte("{}")}
	err := json.Unmarshal([]byte(call.context), &context)
	if err == nil {
		err = json.Unmarshal(context[key], into)
	}
	if err != nil {
		return Fail(Rejected, "the manifest does not suit this handler: %v", err)
	}
	return nil
}

var handle = func(*Call) (any, error) {
	return nil, Fail(Rejected, "there is no handler; call actiond.Handle in an init function")
}

// Handle names the function that performs the action. Call it in an init function, since main never runs.
// An error that holds no Failure counts as Rejected.
func Handle[Params, Result any](run func(call *Call, params Params) (Result, error)) {
	handle = func(call *Call) (any, error) {
		var params Params
		if err := json.Unmarshal([]byte(call.params), &params); err != nil {
			return nil, Fail(Invalid, "the parameters do not suit this handler: %v", err)
		}
		return run(call, params)
	}
}

func dispatch(call *Call) (string, *Failure) {
	result, err := handle(call)
	if err != nil {
		failure := &Failure{Kind: Rejected}
		errors.As(err, &failure)
		return "", &Failure{failure.Kind, err.Error()}
	}
	text, err := json.Marshal(result)
	if err != nil {
		return "", &Failure{Unknown, "the handler's result is not JSON: " + err.Error()}
	}
	return string(text), nil
}
