package logfile_test

import (
	"testing"

	"github.com/brink-rl/brink/pkg/logfile"
)

// survives requires that a file is refused, or gives batches that a server takes.
func survives(t *testing.T, content []byte) {
	for _, options := range []logfile.Options{{Unlabelled: true}, {Fatal: "length < 2", LastRow: "state"}} {
		if log, err := open(t, content, options); err == nil {
			batches(t, log)
		}
	}
}

// fuzz mutates seeds, each of which must be a sound log.
func fuzz[Seed string | []byte](f *testing.F, seeds ...Seed) {
	for _, seed := range seeds {
		log, err := open(f, []byte(seed), logfile.Options{Unlabelled: true})
		must(f, err)
		batches(f, log)
		f.Add([]byte(seed))
	}
	f.Fuzz(survives)
}

func FuzzCSV(f *testing.F) {
	fuzz(f,
		"episode,step,x,y,action,reward,end\na,0,0,1,1,0,\nb,0,2,2,0,1,\na,1,1,1,,,fatal\nb,2,3,3,,,safe\n",
		"A title\n\nagent;obs;next_obs;action;probs;done;cost\nppo;[1 2];[2 3];1;[.5, .5];0;0,5\nppo;[2 3];[3 4];0;[1, 0];True;\n",
		"# env t s0 s1 a logit_0 logit_1 terminated\n0 0 1 2 0 1 2 0\n1 0 3 4 1 0 0 1\n0 1 2 2 1 3 1 1\n",
		"\xff\xfex\x00\t\x00e\x00n\x00d\x00\n\x001\x00\t\x00\n\x00",
	)
}

func FuzzJSON(f *testing.F) {
	fuzz(f,
		`{"eps_id":1,"obs":{"x":[1,2]},"new_obs":{"x":[2,3]},"actions":0,"terminateds":true,"info":{"cost":NaN}}`+"\n",
		`[{"obs":[[1],[2],[3]],"acts":[0,1],"rews":[1,-1],"terminal":true},{"obs":[[4],[5]],"acts":[0],"rews":[0]}]`,
		`{"type":"SampleBatch","eps_id":[1,2],"t":[0,0],"obs":[[1],[2]],"new_obs":[[2],[3]],"actions":[0,1],"dones":[true,false],"action_logp":[-0.693,0],"action_dist_inputs":[[0,0],[1,2]]}`,
	)
}

type stepRow struct {
	Episode string    `parquet:"episode,dict"`
	Step    int64     `parquet:"step,delta"`
	Obs     []float32 `parquet:"obs,list"`
	NextObs []float32 `parquet:"next_obs,list,snappy"`
	Reward  *float64  `parquet:"reward,optional,zstd"`
	Done    bool      `parquet:"done"`
}

func FuzzParquet(f *testing.F) {
	type episodeRow struct {
		Obs  [][]float64 `parquet:"obs,list"`
		Acts []int32     `parquet:"acts,list"`
	}
	reward := 1.0
	fuzz(f,
		parquetOf(f, stepRow{"a", 0, []float32{1, 2}, []float32{2, 3}, &reward, false}, stepRow{"a", 1, []float32{2, 3}, []float32{3, 4}, &reward, true}),
		parquetOf(f, episodeRow{[][]float64{{1, 2}, {3, 4}}, []int32{1}}, episodeRow{[][]float64{{5, 6}}, nil}),
	)
}

var (
	observations = npy("<f4", "True", "4, 2", []float32{1, 2, 3, 4, 5, 6, 7, 8})
	lengths      = npy("<i8", "False", "2,", []int64{1, 1})
	flags        = npy("|b1", "False", "2,", []bool{false, true})
)

func FuzzArchive(f *testing.F) {
	archive := npz(f, entry{"observations", observations}, entry{"episode_lengths", lengths}, entry{"episode_ends", flags})
	fuzz(f, archive, gzipped(f, archive), gzipped(f, []byte("x,end\n1,\n2,safe\n")))
}

// FuzzArrays mutates the arrays inside a sound archive, whose checksums would hide them otherwise.
func FuzzArrays(f *testing.F) {
	f.Add(observations, lengths, flags, uint8(0))
	f.Add(observations, npy("|u1", "False", "1,", []uint8{1}), flags, uint8(1))
	f.Add(observations, observations, npy(">f2", "False", "4,", []uint16{0, 0x3c, 0, 0}), uint8(2))
	f.Add(observations, npy("<U1", "False", "2,", []rune("xy")), npy("|S1", "False", "4,", []byte("aabb")), uint8(3))
	f.Add(observations, npy("<f8", "False", "3,", []float64{0, 1, 2}), npy("|b1", "False", "3,", []bool{false, false, true}), uint8(4))
	names := [][2]string{{"episode_lengths", "episode_ends"}, {"indices", "terminal"}, {"next_observations", "terminals"}, {"feature_names", "episode"}, {"actions", "dones"}}
	f.Fuzz(func(t *testing.T, first, second, third []byte, layout uint8) {
		name := names[int(layout)%len(names)]
		survives(t, npz(t, entry{"observations", first}, entry{name[0], second}, entry{name[1], third}))
	})
}

// FuzzFolder mutates two files that one episode runs across.
func FuzzFolder(f *testing.F) {
	f.Add("episode,step,x,end\n0,0,1,\n0,1,2,\n", `{"episode":0,"step":2,"x":3,"end":"fatal"}`)
	f.Add("obs,next_obs,cost,done\n[1],[2],1,0\n", "obs,next_obs,action,done\n[2],[3],1,1\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		root := folder(t, "1.csv", first, "2.csv", second)
		if log, err := logfile.Open(t.Context(), []string{root}, logfile.Options{Unlabelled: true}); err == nil {
			batches(t, log)
		}
	})
}
