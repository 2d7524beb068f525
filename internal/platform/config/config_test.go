package config

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kelseyhightower/envconfig"

	"github.com/brink-rl/brink/internal/testkit/testbed"
)

// load reads an environment in which only the given settings are made.
func load(t *testing.T, variables ...string) (Config, error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "BRINK_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return Load()
}

func TestEmptyAndForeignVariablesLeaveTheDefaults(t *testing.T) {
	defaults, err := load(t)
	testbed.Check(t, err)
	c, err := load(t, "BRINK_LISTEN=", "BRINK_LOG_LEVEL=", "LISTEN=:80", "URL=x", "USER=x", "NATS_URL=nats://x", "BRINK_REDIS_PORT=tcp://x:1")
	if err != nil || c != defaults || c.Listen != "127.0.0.1:8420" {
		t.Fatalf("got %+v, %v", c, err)
	}
}

func TestSecretsComeFromFilesAndAreNotPrinted(t *testing.T) {
	c, err := load(t,
		"BRINK_READ_TOKENS_FILE="+testbed.WriteFile(t, "hush-0123456789-a\r\nhush-0123456789-b\n"),
		"BRINK_NATS_URL=nats://hush-token@a:4222, nats://me:hush%2Fword@b:4222",
		"BRINK_REDIS_URL=redis://:hush-redis@c/1")
	testbed.Check(t, err)
	for _, want := range []string{"hush-0123456789-a", "hush-0123456789-b", "hush-token", "hush/word", "hush-redis"} {
		if !slices.Contains(c.Secrets(), want) {
			t.Errorf("%q is not among the secrets %q", want, c.Secrets())
		}
	}
	encoded, err := json.Marshal(c)
	testbed.Check(t, err)
	if printed := fmt.Sprintf("%v %+[1]v %#[1]v %s", c, encoded); strings.Contains(printed, "hush") {
		t.Errorf("a secret was printed: %s", printed)
	}
}

func TestBadSettingsAreNamedAndSecretsAreNot(t *testing.T) {
	pair := testbed.NewCertificate(t)
	for _, c := range [][]string{ // the first variable is the one to be named
		{"BRINK_LOG_LEVEL=loud"},
		{"BRINK_LOG_FORMAT=xml"},
		{"BRINK_ADMIN_TOKENS=hush"},
		{"BRINK_ADMIN_TOKENS=,"},
		{"BRINK_ADMIN_TOKENS_FILE=" + testbed.WriteFile(t, "\n")},
		{"BRINK_ADMIN_TOKENS_FILE=" + pair.Key + ".absent"},
		{"BRINK_NATS_TOKEN_FILE=" + pair.Key, "BRINK_NATS_TOKEN=hush"},
		{"BRINK_NATS_URL=nats://me:hush/word@host"},
		{"BRINK_NATS_URL=nats://me:12#hush@host"},
		{"BRINK_NATS_URL=nats://me:hush,word@host"},
		{"BRINK_NATS_PASSWORD=hush", "BRINK_NATS_URL=nats://nats:4222"},
		{"BRINK_NATS_CREDS=hush"},
		{"BRINK_NATS_TLS_CA=" + pair.Key},
		{"BRINK_REDIS_URL=redis://:hush%zz@host"},
		{"BRINK_REDIS_URL=host:6379"},
		{"BRINK_REDIS_URL=redis://host", "BRINK_REDIS_TLS_CA=" + pair.Cert},
		{"BRINK_TLS_CERT=" + pair.Cert},
		{"BRINK_TLS_KEY=hush", "BRINK_TLS_CERT=" + pair.Cert},
		{"BRINK_TLS_CERT=" + pair.Cert, "BRINK_TLS_KEY=" + testbed.NewCertificate(t).Key},
	} {
		name, _, _ := strings.Cut(c[0], "=")
		if _, err := load(t, c...); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gave %v", c, err)
		}
	}
}

func TestTheManualListsEveryVariable(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/operations.md")
	testbed.Check(t, err)
	var names strings.Builder
	testbed.Check(t, envconfig.Usagef("brink", &Config{}, &names, "{{range .}}{{usage_key .}} {{end}}"))
	for name := range strings.FieldsSeq(names.String()) {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/operations.md lacks %s", name)
		}
	}
}
