package httpapi

import (
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// Document returns the route that serves the OpenAPI document of the given
// ones. Its schemas come from the Go types, so they cannot drift.
func Document(routes []Route, version string) Route {
	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(describe(routes, version)) })
	return Route{Pattern: "GET /openapi.json", Handle: func(w http.ResponseWriter, _ *http.Request) error {
		encoded, err := document()
		if err != nil {
			return err
		}
		return JSON(w, http.StatusOK, json.RawMessage(encoded))
	}}
}

// These describe the types that encode themselves.
type (
	batch struct {
		Producer string    `json:"producer" doc:"Unique to one run of a process"`
		Sequence uint64    `json:"sequence" doc:"1, 2, 3 and so on; a batch that is sent again keeps its number"`
		Agent    string    `json:"agent,omitempty"`
		Mode     string    `json:"mode,omitempty" enum:"learn,monitor,both"`
		Segments []segment `json:"segments"`
	}
	segment struct {
		Episode       string               `json:"episode"`
		FirstStep     int64                `json:"first_step,omitempty"`
		States        [][]float32          `json:"states" doc:"One more than there are steps"`
		Actions       [][]float32          `json:"actions,omitempty"`
		Probabilities [][]float32          `json:"probabilities,omitempty"`
		Rewards       []float32            `json:"rewards,omitempty"`
		Columns       map[string][]float32 `json:"columns,omitempty"`
		End           string               `json:"end,omitempty" enum:"fatal,safe,truncated,open"`
	}
	epsilon struct{}
)

func (epsilon) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeNumber}, {Type: huma.TypeString, Enum: []any{"auto"}}}}
}

func describe(routes []Route, version string) *huma.OpenAPI {
	schemas := huma.NewMapRegistry("#/components/schemas/", schemaName)
	schemas.RegisterTypeAlias(reflect.TypeFor[episode.Batch](), reflect.TypeFor[batch]())
	schemas.RegisterTypeAlias(reflect.TypeFor[episode.Segment](), reflect.TypeFor[segment]())
	schemas.RegisterTypeAlias(reflect.TypeFor[episode.Rows](), reflect.TypeFor[[][]float32]())
	schemas.RegisterTypeAlias(reflect.TypeFor[spec.Epsilon](), reflect.TypeFor[epsilon]())
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Brink", Version: version},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
		Security: []map[string][]string{{"token": {}}, {}},
	}
	for _, route := range routes {
		if route.ID != "" {
			document.AddOperation(operation(route, schemas))
		}
	}
	for name, schema := range schemas.Map() {
		allowNilStructs(schema, schemas.TypeFromRef("#/components/schemas/"+name))
	}
	return document
}

func orNull(s *huma.Schema) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{s, {Type: "null"}}}
}

// allowNilStructs adds what huma leaves out: a pointer to a struct may be null.
func allowNilStructs(schema *huma.Schema, t reflect.Type) {
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if property := schema.Properties[name]; property != nil && property.Ref != "" && field.Type.Kind() == reflect.Pointer {
			schema.Properties[name] = orNull(property)
		}
	}
}

// schemaName keeps apart the types of one name in different packages.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	switch owner := t.PkgPath()[strings.LastIndex(t.PkgPath(), "/")+1:]; owner {
	case "", "api", "httpapi":
		return name
	default:
		return owner + "." + name
	}
}

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

func operation(route Route, schemas huma.Registry) *huma.Operation {
	content := func(mediaType string, value any) map[string]*huma.MediaType {
		if mediaType == "" {
			mediaType = "application/json"
		}
		if value == nil {
			return map[string]*huma.MediaType{mediaType: {}}
		}
		return map[string]*huma.MediaType{mediaType: {Schema: schemas.Schema(reflect.TypeOf(value), true, route.ID)}}
	}
	method, path, _ := strings.Cut(route.Pattern, " ")
	o := &huma.Operation{Method: method, Path: path, OperationID: route.ID, Summary: route.Summary, Responses: map[string]*huma.Response{
		"default": {Description: "An error. Send the request again after Retry-After if it is a 429 or 503.", Content: content("", api.Error{})},
	}}
	if route.Response == nil && route.Produces == "" {
		o.Responses["204"] = &huma.Response{Description: "Done."}
	} else {
		o.Responses["2XX"] = &huma.Response{Description: "The answer.", Content: content(route.Produces, route.Response)}
	}
	if route.Request != nil {
		o.RequestBody = &huma.RequestBody{Required: true, Content: content("", route.Request)}
		if route.Patch {
			fields := schemas.Schema(reflect.TypeOf(route.Request), false, route.ID).Properties
			for name, field := range fields {
				fields[name] = orNull(field)
			}
		}
		if route.Accepts != "" {
			o.RequestBody.Content[route.Accepts] = &huma.MediaType{}
		}
	}
	for _, match := range wildcard.FindAllStringSubmatch(path, -1) {
		o.Parameters = append(o.Parameters, &huma.Param{Name: match[1], In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
	}
	for _, p := range route.Parameters {
		o.Parameters = append(o.Parameters, &huma.Param{Name: p.Name, In: "query", Description: p.Description, Schema: &huma.Schema{Type: p.Type}})
	}
	return o
}
