package main

import "actiond"

func sum(value any) (total float64) {
	switch value := value.(type) {
	case float64:
		return value
	case []any:
		for _, item := range value {
			total += sum(item)
		}
	case map[string]any:
		for _, field := range value {
			total += sum(field)
		}
	}
	return total
}

func run(call *actiond.Call, params map[string]string) (any, error) {
	url, err := call.URL("api", "items", params["id"])
	if err != nil {
		return nil, err
	}
	var body, answer, settings, facts any
	method := "GET"
	if text, found := params["text"]; found {
		method, body = "POST", map[string]string{"text": text}
	}
	for _, err := range []error{actiond.SendJSON(method, url, body, &answer), call.Settings(&settings), call.Facts(&facts)} {
		if err != nil {
			return nil, err
		}
	}
	fields, _ := answer.(map[string]any)
	result := map[string]any{"sum": sum(answer), "name": fields["name"], "attempt": call.Attempt, "settings": settings, "facts": facts}
	if call.User != "" {
		result["user"] = call.User
	}
	return result, nil
}

func init() { actiond.Handle(run) }

func main() {}
