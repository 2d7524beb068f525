package services

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/episode"
)

func asJSON(value any) string { return string(must(json.Marshal(value))) }

// A schema is the part of JSON Schema that the document uses to describe a shape.
type schema struct {
	Ref                  string `json:"$ref"`
	Type                 any    // a name, or a list of them
	Properties           map[string]*schema
	AdditionalProperties any
	Required             []string
	Items                *schema
	OneOf, AnyOf         []*schema
}

type body struct {
	Content map[string]struct{ Schema *schema }
}

type document struct {
	Paths map[string]map[string]struct {
		RequestBody body
		Responses   map[string]body
	}
	Components struct{ Schemas map[string]*schema }
}

func (p *pipeline) do(method, path, text string) (status int, answer []byte) {
	response := must(http.DefaultClient.Do(must(http.NewRequestWithContext(p.ctx, method, p.url+path, strings.NewReader(text)))))
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

func (p *pipeline) document() (d document, text string) {
	_, encoded := p.do(http.MethodGet, "/openapi.json", "")
	testbed.Check(p, json.Unmarshal(encoded, &d))
	return d, string(encoded)
}

// faults returns the places at which a decoded value departs from a schema.
func (d document) faults(s *schema, value any, at string) (faults []string) {
	if s.Ref != "" {
		return d.faults(d.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")], value, at)
	}
	if choices := slices.Concat(s.OneOf, s.AnyOf); len(choices) > 0 {
		if slices.ContainsFunc(choices, func(choice *schema) bool { return d.faults(choice, value, at) == nil }) {
			return nil
		}
		return []string{at + " fits none of its choices"}
	}
	kind := "null"
	switch value := value.(type) {
	case bool:
		kind = "boolean"
	case string:
		kind = "string"
	case float64:
		if kind = "number"; value == float64(int64(value)) {
			kind = "number|integer"
		}
	case []any:
		kind = "array"
		for i := 0; s.Items != nil && i < len(value); i++ {
			faults = append(faults, d.faults(s.Items, value[i], at+"[]")...)
		}
	case map[string]any:
		kind = "object"
		for _, name := range s.Required {
			if _, present := value[name]; !present {
				faults = append(faults, at+" lacks "+name)
			}
		}
		for name, field := range value {
			if property := s.Properties[name]; property != nil {
				faults = append(faults, d.faults(property, field, at+"."+name)...)
			} else if s.AdditionalProperties == false {
				faults = append(faults, at+" has the unlisted "+name)
			}
		}
	}
	if s.Type != nil && !regexp.MustCompile(kind).MatchString(asJSON(s.Type)) {
		faults = append(faults, at+" is of type "+kind+", not "+asJSON(s.Type))
	}
	return faults
}

func TestTheDocumentAndTheManualListEveryRoute(t *testing.T) {
	p := newPipeline(t, lenient)
	d, text := p.document()
	var listed, described []string
	manual := string(must(os.ReadFile("../docs/api.md")))
	for _, route := range regexp.MustCompile("(?m)^\\| `([A-Z]+ /v1/[^`]+)`").FindAllStringSubmatch(manual, -1) {
		listed = append(listed, route[1])
	}
	for path, operations := range d.Paths {
		for method := range operations {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	equal(t, "the document's routes", slices.Sorted(slices.Values(described)), slices.Sorted(slices.Values(listed)))
	for _, reference := range regexp.MustCompile(`"#/components/schemas/([^"]+)"`).FindAllStringSubmatch(text, -1) {
		if d.Components.Schemas[reference[1]] == nil {
			t.Errorf("the schema %s is missing", reference[1])
		}
	}
}

func TestRealRequestsAndAnswersFitTheDocument(t *testing.T) {
	p := newPipeline(t, lenient)
	p.send(episode.Learn, walks(1, 8000)...)
	p.settle(episode.Monitor, append(walks(2, 500), excursions("a", 1))...)
	p.alertsThrough("a")
	must(p.client.Model("empty").Create(p.ctx, must(p.model.Status(p.ctx)).Settings))
	d, _ := p.document()
	check := func(what string, b body, text []byte) {
		var value any
		testbed.Check(t, json.Unmarshal(text, &value))
		if faults := d.faults(b.Content["application/json"].Schema, value, what); faults != nil {
			t.Error(strings.Join(slices.Compact(faults), "\n"))
		}
	}
	for _, r := range []struct{ method, path, model, body, response string }{
		{"GET", "/v1/models", "", "", "2XX"},
		{"GET", "/v1/ingest/{model}", "m", "", "2XX"},
		{"GET", "/v1/models/{model}", "m", "", "2XX"},
		{"GET", "/v1/models/{model}", "absent", "", "default"},
		{"PUT", "/v1/models/{model}", "safe", `{"features": ["x", "y"], "epsilon": 0.1, "scale": "minmax", "range": {"min": [0, 0], "max": [1, 1]}}`, "2XX"},
		{"POST", "/v1/ingest/{model}", "safe", `{"producer": "p", "sequence": 1, "segments": [{"episode": "e", "states": [[0, 0], [1, 1]], "rewards": [1], "end": "safe"}]}`, "2XX"},
		{"POST", "/v1/models/{model}/explain", "m", `{"states": [[0.9, 0], [-1, 0], [50, 50]]}`, "2XX"},
		{"GET", "/v1/models/{model}/alerts", "m", "", "2XX"},
		{"GET", "/v1/models/{model}/held", "m", "", "2XX"},
		{"GET", "/v1/models/{model}/logs", "m", "", "2XX"},
		{"POST", "/v1/models/{model}/rebuild", "m", `{"epsilon": "auto", "horizon": null}`, "2XX"},
		{"wait", "", "safe", "", ""},
		// A model that has seen no failure answers with nulls.
		{"POST", "/v1/models/{model}/explain", "safe", `{"states": [[0, 0]]}`, "2XX"},
	} {
		if r.method == "wait" {
			must(p.client.Model(r.model).Wait(p.ctx, 1))
			continue
		}
		operation := d.Paths[r.path][strings.ToLower(r.method)]
		status, answer := p.do(r.method, strings.Replace(r.path, "{model}", r.model, 1), r.body)
		if succeeded := status < 300; succeeded != (r.response == "2XX") {
			t.Fatalf("%s %s: %d %s", r.method, r.path, status, answer)
		}
		if r.body != "" {
			check("the request of "+r.path, operation.RequestBody, []byte(r.body))
		}
		check("the answer of "+r.path, operation.Responses[r.response], answer)
	}
}
