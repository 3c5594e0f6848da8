//go:build !wasip1

package actiond

// This lets editors and `go test` build a handler's package for their own machine.
func send(Request) (*Response, error) {
	return nil, Fail(Transient, "the request was not sent: only a component can send; use `actiond handler test`")
}
