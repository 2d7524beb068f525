package explain

import (
	"context"
	"encoding/json"

	"github.com/brink-rl/brink/internal/pipeline/study"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
)

func (s *Service) registerCompare(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "GET /v1/models/{model}/compare",
		ID:      "compare", Summary: "Say whether one agent is safer than another. While the log is being read the answer is 202: ask again.",
	}, s.compare)
}

type compareInput struct {
	ModelPath
	Baseline  string `query:"baseline" required:"true" doc:"An agent's name, or (unnamed)."`
	Candidate string `query:"candidate" required:"true" doc:"The agent that the verdict is about."`
}

func (s *Service) compare(ctx context.Context, in *compareInput) (answer api.Compared, err error) {
	// A missing agent is found out here, since a study's failure would stand for a while after the agent has come.
	subject, err := s.subject(ctx, in.Model)
	if err == nil {
		err = subject.CheckAgents(in.Baseline, in.Candidate)
	}
	if err != nil {
		return answer, err
	}
	found, studied, err := s.studies.get(ctx, in.Model, study.Question{Kind: study.Compare, Baseline: in.Baseline, Agent: in.Candidate})
	if err != nil {
		return answer, err
	}
	err = json.Unmarshal(found.Answer, &answer)
	answer.Studied = studied
	return answer, err
}
