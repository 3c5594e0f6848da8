// Package transport lets ordinary Go clients send through the host.
//
// Importing it makes http.DefaultClient work. It is a package of its own, since net/http adds megabytes to a component.
package transport

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"actiond"
)

// RoundTripper sends each request through the host, which adds the credential.
type RoundTripper struct{}

// Client follows no redirect, since a request that the manifest does not permit ends the run.
var Client = &http.Client{
	Transport:     RoundTripper{},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func init() {
	http.DefaultTransport = Client.Transport
	http.DefaultClient.CheckRedirect = Client.CheckRedirect
}

// RoundTrip implements http.RoundTripper.
func (RoundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	outgoing := actiond.Request{Method: request.Method, URL: request.URL.String()}
	if outgoing.Method == "" {
		outgoing.Method = http.MethodGet
	}
	for name, values := range request.Header {
		for _, value := range values {
			outgoing.Headers = append(outgoing.Headers, actiond.Header{Name: name, Value: value})
		}
	}
	if request.Body != nil {
		defer request.Body.Close()
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
		outgoing.Body = body
	}

	answer, err := actiond.Send(outgoing)
	if err != nil {
		return nil, err
	}
	headers := http.Header{}
	for _, header := range answer.Headers {
		headers.Add(header.Name, header.Value)
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", answer.Status, http.StatusText(answer.Status)),
		StatusCode:    answer.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        headers,
		Body:          io.NopCloser(bytes.NewReader(answer.Body)),
		ContentLength: int64(len(answer.Body)),
		Request:       request,
	}, nil
}

// Read takes what a client's Do returns, and gives a 2xx answer whole. Any other becomes the failure that its status usually means.
func Read(response *http.Response, err error) (*actiond.Response, error) {
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer := &actiond.Response{Status: response.StatusCode}
	for name, values := range response.Header {
		for _, value := range values {
			answer.Headers = append(answer.Headers, actiond.Header{Name: name, Value: value})
		}
	}
	if answer.Body, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}
	return answer, answer.Err()
}
