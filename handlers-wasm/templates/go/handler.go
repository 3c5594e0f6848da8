package main

import "actiond"

type Params struct {
	Ticket string `json:"ticket"`
	Text   string `json:"text"`
}

func addNote(call *actiond.Call, params Params) (any, error) {
	url, err := call.URL("api", "tickets", params.Ticket, "notes")
	if err != nil {
		return nil, err
	}
	var note struct {
		ID string `json:"id"`
	}
	if err := actiond.SendJSON("POST", url, map[string]string{"text": params.Text}, &note); err != nil {
		return nil, err
	}
	return map[string]string{"note_id": note.ID}, nil
}

func init() { actiond.Handle(addNote) }

// Go wants a main function, although a component never runs it.
func main() {}
