package httpapi

import (
	"maps"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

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
		Cause         string               `json:"cause,omitempty"`
	}
	epsilon struct{}
)

func (epsilon) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeNumber}, {Type: huma.TypeString, Enum: []any{"auto"}}}}
}

func newDocument(version string) *huma.OpenAPI {
	schemas := huma.NewMapRegistry(schemaPrefix, schemaName)
	schemas.RegisterTypeAlias(reflect.TypeFor[episode.Batch](), reflect.TypeFor[batch]())
	schemas.RegisterTypeAlias(reflect.TypeFor[episode.Segment](), reflect.TypeFor[segment]())
	schemas.RegisterTypeAlias(reflect.TypeFor[episode.Rows](), reflect.TypeFor[[][]float32]())
	schemas.RegisterTypeAlias(reflect.TypeFor[spec.Epsilon](), reflect.TypeFor[epsilon]())
	schemas.RegisterTypeAlias(reflect.TypeFor[humaError](), reflect.TypeFor[api.Error]())
	return &huma.OpenAPI{
		Info: &huma.Info{Title: "Brink", Version: version},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
		Security: []map[string][]string{{"token": {}}, {}},
	}
}

const schemaPrefix = "#/components/schemas/"

// finishDocument is called once, after the last route has been registered.
func finishDocument(document *huma.OpenAPI) *huma.OpenAPI {
	schemas := document.Components.Schemas
	for name, schema := range schemas.Map() {
		allowNilStructs(schema, schemas.TypeFromRef(schemaPrefix+name))
	}
	return document
}

// content describes a body that holds a T.
func content[T any](a *API, mediaType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{mediaType: {Schema: a.config.Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}}
}

// DescribeRawBody says in the document that an operation's RawBody may also be a T in JSON.
func DescribeRawBody[T any](a *API, op *huma.Operation) {
	maps.Copy(op.RequestBody.Content, content[T](a, jsonType))
}

// DescribePatch lets an operation's body be left out, and says in the document that each of its fields may be null.
func DescribePatch(a *API, op *huma.Operation) {
	op.RequestBody.Required = false
	fields := a.config.Components.Schemas.SchemaFromRef(op.RequestBody.Content[jsonType].Schema.Ref).Properties
	for name, field := range fields {
		fields[name] = orNull(field)
	}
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
