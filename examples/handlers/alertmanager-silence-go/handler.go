package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"time"

	"actiond"
	"actiond/transport"
)

type Params struct {
	Alert   string `json:"alert"`
	From    string `json:"from"`
	Until   string `json:"until"`
	Comment string `json:"comment"`
}

type Matcher struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	IsRegex bool   `json:"isRegex"`
	IsEqual bool   `json:"isEqual"`
}

type Silence struct {
	ID       string    `json:"id"`
	Matchers []Matcher `json:"matchers"`
	StartsAt time.Time `json:"startsAt"`
	EndsAt   time.Time `json:"endsAt"`
}

type Result struct {
	SilenceID string `json:"silence_id"`
	IsNew     bool   `json:"is_new"`
}

func silence(call *actiond.Call, params Params) (*Result, error) {
	from, badFrom := time.Parse(time.RFC3339, params.From)
	until, badUntil := time.Parse(time.RFC3339, params.Until)
	if badFrom != nil || badUntil != nil || !until.After(from) {
		return nil, actiond.Fail(actiond.Invalid, "`from` and `until` must be times, in that order")
	}
	address, err := call.URL("alertmanager", "api", "v2", "silences")
	if err != nil {
		return nil, err
	}
	matchers := []Matcher{{Name: "alertname", Value: params.Alert, IsEqual: true}}

	var existing []Silence
	answer, err := transport.Read(http.Get(address + "?" + url.Values{"filter": {"alertname=" + params.Alert}}.Encode()))
	if err != nil {
		return nil, err
	}
	if err := answer.JSON(&existing); err != nil {
		return nil, err
	}
	for _, silence := range existing {
		if slices.Equal(silence.Matchers, matchers) && !silence.StartsAt.After(from) && !silence.EndsAt.Before(until) {
			return &Result{SilenceID: silence.ID}, nil
		}
	}

	body, err := json.Marshal(map[string]any{
		"matchers": matchers, "startsAt": params.From, "endsAt": params.Until, "createdBy": call.Agent, "comment": params.Comment,
	})
	if err != nil {
		return nil, err
	}
	answer, err = transport.Read(http.Post(address, "application/json", bytes.NewReader(body)))
	if err != nil {
		return nil, err
	}
	var made struct {
		SilenceID string `json:"silenceID"`
	}
	err = answer.JSON(&made)
	return &Result{SilenceID: made.SilenceID, IsNew: true}, err
}

func init() { actiond.Handle(silence) }

func main() {}
