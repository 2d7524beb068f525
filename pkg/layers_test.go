// Package pkg_test keeps the rules that hold for all of the public packages.
package pkg_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/brink-rl/brink/"

func TestTheClientImportsNoEngine(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./api", "./client").Output()
	if err != nil {
		t.Fatal(err)
	}
	dependencies := strings.Fields(string(listed))
	if !slices.Contains(dependencies, module+"pkg/episode") {
		t.Fatalf("go list gave %q, without package episode", dependencies)
	}
	for _, dependency := range dependencies {
		for _, heavy := range []string{"gonum.org/", module + "internal/engine", module + "internal/actions", module + "pkg/forecast"} {
			if strings.HasPrefix(dependency, heavy) {
				t.Errorf("the client depends on %s", dependency)
			}
		}
	}
}

func TestNoPublicDeclarationNamesAnInternalType(t *testing.T) {
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "internal" || entry.Name() == "testdata":
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			for _, leak := range internalNames(t, name, nil) {
				t.Errorf("%s exports %s", name, leak)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestInternalNamesAreFound(t *testing.T) {
	const source = `package p
import "example.org/internal/x"
type T struct { A x.Field; b x.Hidden; x.Embedded }
type hidden struct { A x.Hidden }
func (T) M(x.Parameter) { x.Hidden() }
func (*hidden) M(x.Hidden)
func f() x.Hidden
const C = x.Hidden`
	if found := internalNames(t, "p.go", source); !slices.Equal(found, []string{"x.Field", "x.Embedded", "x.Parameter"}) {
		t.Errorf("found %q", found)
	}
}

// internalNames lists the types of internal packages that a file's exported signatures and fields name.
func internalNames(t *testing.T, name string, source any) []string {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), name, source, 0)
	if err != nil {
		t.Fatal(err)
	}
	internal := map[string]bool{}
	for _, imported := range file.Imports {
		location := strings.Trim(imported.Path.Value, `"`)
		local := path.Base(location)
		if imported.Name != nil {
			local = imported.Name.Name
		}
		internal[local] = strings.Contains(location, "/internal/")
	}
	ast.FileExports(file)
	var found []string
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			node.Body = nil
			return node.Recv == nil || isExported(node.Recv.List[0].Type)
		case *ast.ValueSpec:
			node.Values = nil
		case *ast.SelectorExpr:
			if owner, ok := node.X.(*ast.Ident); ok && internal[owner.Name] {
				found = append(found, owner.Name+"."+node.Sel.Name)
			}
		}
		return true
	})
	return found
}

// isExported reports whether a receiver's type is exported.
func isExported(receiver ast.Expr) bool {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.IsExported()
		}
	}
	return false
}
