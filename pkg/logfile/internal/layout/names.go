package layout

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The usual names of each role, in order of preference, as normal spells them.
var (
	episodeNames = words(`episode episode_id eps_id episode_index episode_idx episode_number episode_num episode_no ep ep_id ep_idx
		traj traj_id traj_idx trajectory trajectory_id trajectory_index rollout rollout_id episode_ids traj_ids collector_traj_ids`)
	streamNames = words(`env env_id env_index env_idx worker worker_id worker_index run run_id rank agent_id agent_index`)
	agentNames  = words(`agent agent_name`)
	stepNames   = words(`step steps frame_index step_index step_idx step_id step_number step_num step_no step_count step_in_episode episode_step ep_step timestep time_step timesteps t
		frame frame_idx tick global_step transition_number`)
	startNames       = words(`is_first episode_start episode_starts`)
	fatalNames       = words(`fatal is_fatal`)
	endNames         = words(`end`)
	causeNames       = words(`cause failure_cause`)
	rewardNames      = words(`reward rewards r_reward next_reward rews rew`)
	actionStems      = words(`action actions acts act`)
	probabilityStems = words(`action_probabilities action_probs all_action_probabilities probabilities probs action_probability action_prob probability prob`)
	logitStems       = words(`action_logits logits logit`)
	stateStems       = words(`observations observation obs observation_state states state`)
	// These stems also start ordinary names, such as state_of_charge and o2.
	weakStateStems = words(`states state s o`)
)

// The names of the flags that end an episode.
var (
	terminatedName = flagName(`terminated|terminal|termination`)
	truncatedName  = flagName(`(infos?_|extras?_)?(truncated|truncation|timed?_?out|time_limit|time_?limit_(truncated|reached))(_flag)?`)
	doneName       = flagName(`done|is_last|reset_buf`)
)

func flagName(stems string) *regexp.Regexp {
	return regexp.MustCompile(`^(next_)?(is_|reset_)?(` + stems + `)(s|_buf)?$`)
}

// flagsNamed returns the names that match, in order of preference. A flag of the next
// state comes first: beside it, the plain one only tells of the state that the step starts from.
func (d *detector) flagsNamed(pattern *regexp.Regexp) []string {
	names := slices.DeleteFunc(slices.Clone(d.names), func(name string) bool { return !pattern.MatchString(name) })
	rank := func(name string) int {
		if strings.HasPrefix(name, "next_") {
			return 0
		}
		return len(name)
	}
	slices.SortStableFunc(names, func(a, b string) int { return rank(a) - rank(b) })
	return names
}

var (
	// bookkeeping matches ids, clocks, and what a learner logs about itself.
	bookkeeping = regexp.MustCompile(`^(|unnamed_\d+|index|id|idx|uuid|row|level_0|seed|type|time|date|datetime|epoch|iteration|update|task_index|` +
		`(timestamp|(wall|sim|elapsed)_?time|elapsed)(_.*)?|time_(s|ms|ns|sec|seconds)|icustayid|` +
		`discounts?|returns?|advantages?|value_targets|vf_preds|values_bootstrapped|log_?probs?|logp|q_values?(_\d+)?|logits?_?\d*|entropy|loss|lr|learning_rate|` +
		`weights|weights_seq_no|seq_lens|index_level_\d+|(episode|ep|rewards?|actions?|returns?)_.*|(step|frame)_(count|counter|index|number)|` +
		`prev_(action|obs).*|(done|terminal|terminated)_flag|.*_(id|idx|steps?|timesteps?|rewards?|returns?|done|terminated|truncated))$`)
	// outcome matches columns that tell how an episode went, which would give the answer away.
	outcome = regexp.MustCompile(`^(infos?_|next_)?(is_|has_)?(success|succeeded|fail|failed|failure|crash|crashed|collision|collided|fell|fallen|dead|died|death|` +
		`outcome|result|reason|end_reason|termination_reason)$`)
	cost = regexp.MustCompile(`^(costs?|costs?_.*|.*_cost)$`)
	// extra matches the prefix of a further value of each step.
	extra = regexp.MustCompile(`(?i)^(infos?[._/]|column_)`)
	// member matches the prefix of a named part of the state.
	member     = regexp.MustCompile(`(?i)^(o:|(obs|observations?|states?)[./:])`)
	separators = regexp.MustCompile(`[^\pL\pN']+`)
	camelCase  = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	numbered   = regexp.MustCompile(`^(.*?)_?(\d+)$`)
)

func words(list string) []string { return strings.Fields(list) }

// normal spells a name in lower case, with underscores between its words.
func normal(name string) string {
	name = strings.ReplaceAll(camelCase.ReplaceAllString(name, "${1}_$2"), "Time_Limit", "timelimit")
	return strings.Trim(separators.ReplaceAllString(strings.ToLower(name), "_"), "_")
}

// splitNumber splits a normal name such as obs_12 into its stem and number, which is -1 if there is none.
func splitNumber(name string) (string, int) {
	if parts := numbered.FindStringSubmatch(name); parts != nil {
		if number, err := strconv.Atoi(parts[2]); err == nil {
			return parts[1], number
		}
	}
	return name, -1
}

// successorNames returns the normal names under which a column's next value may be logged.
func successorNames(name string) []string {
	names := []string{"next_" + name, "new_" + name, name + "_next", name + "'", name + "_prime", name + "_tp1"}
	if stem, number := splitNumber(name); number >= 0 {
		names = append(names, stem+"_next"+name[len(stem):], "n"+name)
	}
	if rest, isObservation := strings.CutPrefix(name, "observation"); isObservation {
		names = append(names, "next_obs"+strings.TrimPrefix(rest, "s"))
	}
	if name == "obs" {
		names = append(names, "obs2", "next_observation", "next_observations")
	}
	return names
}

// isRoleName reports whether a column's name belongs to a role, even if another column won it.
func (d *detector) isRoleName(i int) bool {
	// A column "T" beside a step is a temperature, and "t" a clock.
	name := d.names[i]
	return d.columns[i].Name != "T" && slices.Contains(roleNames, name) || terminatedName.MatchString(name) || truncatedName.MatchString(name) || doneName.MatchString(name)
}

var roleNames = slices.Concat(episodeNames, agentNames, streamNames, stepNames, startNames, fatalNames, endNames, rewardNames, actionStems)
