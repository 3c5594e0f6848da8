package actiond

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
)

// This is enough for an API's explanation. An HTML error page should not fill the agent's context.
const quotedCharacters = 500

// Header is one name and value.
type Header struct{ Name, Value string }

// Request is what Send sends. The host adds the credential, and sets Content-Type.
type Request struct {
	Method  string
	URL     string
	Headers []Header
	Body    []byte
}

// Response is an upstream's answer, with the credential scrubbed out by the host.
type Response struct {
	Status  int
	Headers []Header
	Body    []byte
}

// URL gives an address below an upstream that the manifest names. Each segment is escaped.
func (call *Call) URL(upstream string, segments ...string) (string, error) {
	address, found := call.baseURLs[upstream]
	if !found {
		return "", Fail(Rejected, "the handler needs the upstream `%s`; name it in an [[egress]] rule of the manifest", upstream)
	}
	for _, segment := range segments {
		address += "/" + url.PathEscape(segment)
	}
	return address, nil
}

// Send returns the answer, whatever its status. A request that matches no [[egress]] rule ends the run.
func Send(request Request) (*Response, error) { return send(request) }

// SendJSON sends body as JSON unless it is nil, and reads a 2xx answer into the value that into points to unless that is nil.
// Any other answer becomes the failure that its status usually means.
func SendJSON(method, address string, body, into any) error {
	request := Request{Method: method, URL: address}
	if body != nil {
		text, err := json.Marshal(body)
		if err != nil {
			return Fail(Rejected, "the request's body is not JSON: %v", err)
		}
		request.Body = text
	}
	response, err := Send(request)
	if err != nil {
		return err
	}
	if err := response.Err(); err != nil || into == nil {
		return err
	}
	return response.JSON(into)
}

// Header gives the first header of that name, in any case.
func (response *Response) Header(name string) (value string, found bool) {
	for _, header := range response.Headers {
		if strings.EqualFold(header.Name, name) {
			return header.Value, true
		}
	}
	return "", false
}

// JSON reads the body into the value that into points to. An empty body counts as null.
func (response *Response) JSON(into any) error {
	body := response.unmarked()
	if len(body) == 0 {
		body = []byte("null")
	}
	if err := json.Unmarshal(body, into); err != nil {
		return response.failure(Transient, "not the expected JSON: "+err.Error())
	}
	return nil
}

// Err is nil for a 2xx, and otherwise the failure that the status usually means.
func (response *Response) Err() error {
	_, hasWait := response.Header("Retry-After")
	kind := Rejected
	switch status := response.Status; {
	case status >= 200 && status < 300:
		return nil
	case status == 400, status == 404, status == 410, status == 413, status == 422:
		kind = Invalid
	case status == 408, status == 425, status == 429, status >= 500, status == 403 && hasWait:
		kind = Transient
	}
	return response.failure(kind, string(response.unmarked()))
}

func (response *Response) unmarked() []byte { return bytes.TrimPrefix(response.Body, []byte("\ufeff")) }

func (response *Response) failure(kind Kind, detail string) error {
	detail = strings.TrimSpace(detail)
	if detail == "" {
		return Fail(kind, "the upstream answered %d", response.Status)
	}
	quoted := fmt.Sprintf("%.*s", quotedCharacters, detail)
	if len(quoted) < len(detail) {
		quoted += "…"
	}
	return Fail(kind, "the upstream answered %d: %s", response.Status, quoted)
}
