package onnx

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// A message is an encoded protocol buffer. Its methods append a field. They are
// called in the order of the fields' numbers, which is how other tools write, so
// that a model which they load and save keeps its checksum.
type message []byte

func (m message) number(tag protowire.Number, value int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, tag, protowire.VarintType), uint64(value))
}

func (m message) real(tag protowire.Number, value float32) message {
	return protowire.AppendFixed32(protowire.AppendTag(m, tag, protowire.Fixed32Type), math.Float32bits(value))
}

func (m message) bytes(tag protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, tag, protowire.BytesType), value)
}

func (m message) text(tag protowire.Number, value string) message { return m.bytes(tag, []byte(value)) }

func (m message) repeated(tag protowire.Number, values []message) message {
	for _, value := range values {
		m = m.bytes(tag, value)
	}
	return m
}

// A field has a number or bytes, by its wire type. The bytes alias the message.
type field struct {
	tag    protowire.Number
	number uint64
	bytes  []byte
}

// each visits the fields in order, up to the first error.
func (m message) each(visit func(field) error) error {
	for len(m) > 0 {
		tag, kind, length := protowire.ConsumeField(m)
		if length < 0 {
			return protowire.ParseError(length)
		}
		_, _, start := protowire.ConsumeTag(m)
		f := field{tag: tag}
		switch kind {
		case protowire.VarintType:
			f.number, _ = protowire.ConsumeVarint(m[start:])
		case protowire.BytesType:
			f.bytes, _ = protowire.ConsumeBytes(m[start:])
		}
		if err := visit(f); err != nil {
			return err
		}
		m = m[length:]
	}
	return nil
}
