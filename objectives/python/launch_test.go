package python

import (
	"strings"
	"testing"
)

func TestOnlyALaunchersOwnFlagsSpanSeveralNodes(t *testing.T) {
	for command, spans := range map[string]bool{
		"torchrun --nnodes=2 train.py":                                true,
		"env/bin/torchrun --standalone --nnodes 1:4 -m pkg.train":     true,
		"python -m torch.distributed.run --nnodes 12 train.py":        true,
		"accelerate launch --num_machines 2 train.py":                 true,
		"deepspeed --num_nodes=2 train.py":                            true,
		"sh|-c|python prepare.py && torchrun --nnodes 2 train.py":     true,
		"python train.py --num-nodes 100":                             false,
		"python -m pkg.train --strategy deepspeed --num_nodes 4":      false,
		"torchrun --nnodes 1 train.py --num-nodes 100":                false,
		"accelerate launch --num_machines=1 -m graphs --num_nodes 30": false,
		"./train.sh --nnodes 20":                                      false,
	} {
		words := strings.Fields(command)
		if strings.Contains(command, "|") {
			words = strings.Split(command, "|")
		}
		if HasPeers(words) != spans {
			t.Errorf("%s should give %v", command, spans)
		}
	}
}

func TestACommandIsTheSameOnEveryNodeAndInEveryAllocation(t *testing.T) {
	got := WithoutPlaces(
		strings.Fields(
			"torchrun --nnodes 2 --node-rank 1 --rdzv_endpoint=n7:29500 --master-port 1 train.py --node-rank 5"))
	if got != " torchrun --nnodes 2 train.py --node-rank 5" {
		t.Errorf("got %q", got)
	}
}
