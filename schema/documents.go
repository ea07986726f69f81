package schema

import _ "embed" // for the two documents

// JSONSchema is the JSON Schema (draft 7) of every record. Its definitions
// have the names of this package's types.
//
//go:embed record.schema.json
var JSONSchema string

// AsyncAPI is the AsyncAPI 3 document of the subjects, in YAML. It refers to
// [JSONSchema] as record.schema.json, beside it.
//
//go:embed asyncapi.yaml
var AsyncAPI string
