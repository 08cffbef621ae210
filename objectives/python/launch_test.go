package python

import (
	"strings"
	"testing"
)

func TestOnlyALaunchersOwnFlagsSpanSeveralNodes(t *testing.T) {
	for command, refused := range map[string]bool{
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
		if err := checkLaunch(words); (err != nil) != refused {
			t.Errorf("%s gave %v", command, err)
		}
	}
}
