// Package onnx writes ONNX models, and reads back the metadata and the stored
// tensors of those that it wrote. It evaluates nothing.
//
// A file starts with the producer's name, and its metadata says what kind of
// model it is and in which version of that kind's format. Its last bytes are a
// metadata entry that holds the SHA-256 of all before it.
package onnx

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// The operator set of every graph, and the version of the container that came with it, in ONNX 1.12.
const opset, irVersion = 17, 8

// The fields of ModelProto, of OperatorSetIdProto and of StringStringEntryProto.
const (
	modelIRVersion, modelProducer, modelGraph, modelOpset, modelMetadata = 1, 2, 7, 8, 14

	opsetDomain, opsetVersion = 1, 2
	entryKey, entryValue      = 1, 2
)

// The keys that the metadata of every file has.
const kindKey, versionKey, checksumKey = "kind", "version", "sha256"

// ErrNewerVersion is wrapped by the error for a file that a later release wrote.
var ErrNewerVersion = errors.New("upgrade Brink")

// A Format is a kind of model, such as "forecast", in its newest version.
type Format struct {
	Kind    string
	Version int
}

// A File is what Read finds in a model.
type File struct {
	Version  int
	Metadata map[string]string
	// Tensors holds the initializers by name. They alias the data that was read.
	Tensors map[string]Tensor
}

func header() message {
	return message{}.number(modelIRVersion, irVersion).text(modelProducer, "brink")
}

func entry(key, value string) message {
	return message{}.bytes(modelMetadata, message{}.text(entryKey, key).text(entryValue, value))
}

// trailer returns the last bytes of a file, given all before them.
func trailer(body []byte) message {
	sum := sha256.Sum256(body)
	return entry(checksumKey, hex.EncodeToString(sum[:]))
}

// Marshal returns the file of a graph. The same graph and metadata give the same bytes.
func (f Format) Marshal(g *Graph, metadata map[string]string) []byte {
	g.keepStored()
	m := header().bytes(modelGraph, g.encode())
	m = m.bytes(modelOpset, message{}.text(opsetDomain, "").number(opsetVersion, opset))
	m = append(m, entry(kindKey, f.Kind)...)
	m = append(m, entry(versionKey, strconv.Itoa(f.Version))...)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		m = append(m, entry(key, metadata[key])...)
	}
	return append(m, trailer(m)...)
}

// Checksum returns the hexadecimal digest that ends a file which Marshal wrote.
func Checksum(data []byte) string { return string(data[max(len(data)-2*sha256.Size, 0):]) }

// Read checks that data is a whole file of the format, in its version or an older one.
func (f Format) Read(data []byte) (*File, error) {
	end := max(len(data)-len(trailer(nil)), 0)
	switch {
	case len(data) == 0:
		return nil, errors.New("the file is empty; copy or make it again")
	case !bytes.HasPrefix(data, header()):
		return nil, fmt.Errorf("this is not a %s that Brink wrote", f.Kind)
	case !bytes.Equal(data[end:], trailer(data[:end])):
		return nil, f.Damaged(errors.New("it was cut short or changed, so that its checksum does not match"))
	}
	file := &File{Metadata: map[string]string{}, Tensors: map[string]Tensor{}}
	if err := message(data[:end]).each(file.take); err != nil {
		return nil, f.Damaged(err)
	}
	file.Version, _ = strconv.Atoi(file.Metadata[versionKey])
	switch kind := file.Metadata[kindKey]; {
	case kind != f.Kind:
		return nil, fmt.Errorf("this file holds a %.40q, not a %s", kind, f.Kind)
	case file.Version < 1:
		return nil, f.Damaged(errors.New("it names no version"))
	case file.Version > f.Version:
		return nil, fmt.Errorf("this %s has format version %d, and this Brink reads up to %d; %w", f.Kind, file.Version, f.Version, ErrNewerVersion)
	}
	return file, nil
}

// Damaged returns the error for a file of the format that has a fault.
func (f Format) Damaged(fault error) error {
	return fmt.Errorf("the %s is damaged: %w; copy or make it again", f.Kind, fault)
}

// take keeps what matters of a field of the model.
func (file *File) take(f field) error {
	switch f.tag {
	case modelGraph:
		return message(f.bytes).each(file.takeTensor)
	case modelMetadata:
		return file.takeEntry(f.bytes)
	}
	return nil
}

func (file *File) takeTensor(f field) error {
	if f.tag != graphInitializer {
		return nil
	}
	name, tensor, err := decodeTensor(f.bytes)
	file.Tensors[name] = tensor
	return err
}

func (file *File) takeEntry(m message) error {
	var key, value string
	err := m.each(func(f field) error {
		switch f.tag {
		case entryKey:
			key = string(f.bytes)
		case entryValue:
			value = string(f.bytes)
		}
		return nil
	})
	file.Metadata[key] = value
	return err
}
