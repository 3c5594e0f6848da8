package actiond

import (
	"bytes"
	"sync"
)

// A goroutine can be paused while it copies an answer out of the arena, so only one may use that at a time.
var arenaInUse sync.Mutex

// This file is wit/handler.wit in the component model's canonical ABI. The numbers are offsets in its records.

//go:wasmimport actiond:handler/http@1.0.0 send
func hostSend(method, methodLength, url, urlLength, headers, headerCount, body, bodyLength, answer uint32)

func send(request Request) (*Response, error) {
	arenaInUse.Lock()
	defer arenaInUse.Unlock()
	defer release(arena.next)
	headers := allocate(16 * uint32(len(request.Headers)))
	for index, header := range request.Headers {
		storeString(headers+16*uint32(index), header.Name)
		storeString(headers+16*uint32(index)+8, header.Value)
	}
	method, methodLength := lowerString(request.Method)
	url, urlLength := lowerString(request.URL)
	body, bodyLength := lower(request.Body)
	answer := allocate(24)
	hostSend(method, methodLength, url, urlLength, headers, uint32(len(request.Headers)), body, bodyLength, answer)

	if uint8(*word(answer)) == 0 {
		return &Response{int(uint16(*word(answer + 4))), loadPairs(answer + 8), bytes.Clone(loadBytes(answer + 16))}, nil
	}
	// The host knows whether a write is in doubt, and repeats it only if that is safe.
	if uint8(*word(answer + 4)) == 0 {
		return nil, Fail(Transient, "the request was not sent: %s", loadString(answer+8))
	}
	return nil, Fail(Transient, "the request got no answer, and may have taken effect: %s", loadString(answer+8))
}

//go:wasmexport actiond:handler/action@1.0.0#run
func run(invocation uint32) uint32 {
	call := &Call{
		ProposalID:     loadString(invocation),
		Action:         loadString(invocation + 8),
		Target:         loadString(invocation + 16),
		params:         loadString(invocation + 24),
		context:        loadString(invocation + 32),
		Agent:          loadString(invocation + 40),
		IdempotencyKey: loadString(invocation + 60),
		Attempt:        int(*word(invocation + 68)),
		baseURLs:       map[string]string{},
	}
	if uint8(*word(invocation + 48)) == 1 {
		call.User = loadString(invocation + 52)
	}
	for _, upstream := range loadPairs(invocation + 72) {
		call.baseURLs[upstream.Name] = upstream.Value
	}

	text, failure := dispatch(call)
	// It is never unlocked, so that no goroutine that is still running can write over the result.
	arenaInUse.Lock()
	result := allocate(16)
	if failure == nil {
		*word(result) = 0
		storeString(result+4, text)
	} else {
		*word(result) = 1
		*word(result + 4) = uint32(min(failure.Kind, Unknown))
		storeString(result+8, failure.Message)
	}
	return result
}
