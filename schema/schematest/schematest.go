// Package schematest checks that a record keeps the published contract.
package schematest

import (
	"bytes"
	"fmt"
	"strings"
	"sync"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/feedgate/feedgate/schema"
)

// Validate returns an error unless body passes [schema.JSONSchema], is a valid
// event to the official CloudEvents SDK, and is read by [schema.Decode].
// It is safe for concurrent use.
func Validate(body []byte) error {
	if err := validate(body); err != nil {
		return fmt.Errorf("record %.500q: %w", body, err)
	}
	return nil
}

func validate(body []byte) error {
	contract, err := compiled()
	if err != nil {
		return fmt.Errorf("compiling the JSON Schema: %w", err)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err != nil {
		return err
	}
	if err := contract.Validate(value); err != nil {
		return err
	}
	var e event.Event
	if err := e.UnmarshalJSON(body); err != nil {
		return fmt.Errorf("the CloudEvents SDK cannot read it: %w", err)
	}
	if err := e.Validate(); err != nil {
		return fmt.Errorf("the CloudEvents SDK refuses it: %w", err)
	}
	_, err = schema.Decode(body)
	return err
}

var compiled = sync.OnceValues(func() (*jsonschema.Schema, error) {
	const name = "urn:feedgate:record"
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema.JSONSchema))
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	c.AssertContent()
	if err := c.AddResource(name, document); err != nil {
		return nil, err
	}
	return c.Compile(name)
})
