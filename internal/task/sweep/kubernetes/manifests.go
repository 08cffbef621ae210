// Package kubernetes writes the Jobs that run a sweep.
package kubernetes

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/base/redact"
)

// Options describe a sweep's Jobs.
type Options struct {
	Name, Image string
	// Claim is the PersistentVolumeClaim that gets each node's database.
	Claim string
	// Nodes has a Job for each. Without any there is one Job, which Kubernetes places.
	Nodes []string
	// Plan is the text of the plan file, if there is one. Flags are those of `feedtune sweep`.
	Plan  string
	Flags []string
	// HostPaths are the folders of the node that the plan reads or writes.
	HostPaths []string
	Limit     time.Duration
}

type object = map[string]any

// Manifests returns YAML documents for `kubectl apply`.
func Manifests(o Options) ([]byte, error) {
	if redact.Text(o.Plan) != o.Plan {
		return nil, errors.New("the plan holds a secret, which the manifests would show; pass it through a Secret in " +
			"the pods' environment")
	}
	var documents []object
	if o.Plan != "" {
		documents = append(documents, object{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": o.metadata(o.Name),
			"data": object{"plan.yaml": o.Plan},
		})
	}
	if len(o.Nodes) == 0 {
		documents = append(documents, o.job(""))
	}
	for _, node := range o.Nodes {
		if !nodeName.MatchString(node) {
			return nil, fmt.Errorf("%q is no name of a Kubernetes node; give --nodelist the names from `kubectl get "+
				"nodes`, with commas between them", node)
		}
		documents = append(documents, o.job(node))
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return text.Bytes(), err
}

var (
	nodeName    = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`)
	notInALabel = regexp.MustCompile(`[^a-z0-9]+`)
)

// label returns a DNS label that differs for every text.
func label(text string) string {
	return fmt.Sprintf("%s-%.3x",
		strings.Trim(fmt.Sprintf("%.48s", notInALabel.ReplaceAllString(strings.ToLower("feedtune-"+text), "-")), "-"),
		sha256.Sum256([]byte(text)))
}

func (o Options) metadata(name string) object {
	return object{
		"name":   label(name),
		"labels": object{"app.kubernetes.io/name": "feedtune", "app.kubernetes.io/instance": label(o.Name)},
	}
}

func (o Options) job(node string) object {
	var volumes, mounts []object
	mount := func(at, kind string, source object) {
		name := fmt.Sprint("volume-", len(volumes))
		volumes, mounts =
			append(volumes, object{"name": name, kind: source}), append(mounts, object{"name": name, "mountPath": at})
	}
	mount("/results", "persistentVolumeClaim", object{"claimName": o.Claim})
	// A container's own 64 MB end DataLoaders with a bus error.
	mount("/dev/shm", "emptyDir", object{"medium": "Memory"})
	arguments := slices.Concat([]string{"sweep", "--name=" + o.Name}, o.Flags)
	if o.Plan != "" {
		mount("/plan", "configMap", object{"name": label(o.Name)})
		arguments = append(arguments, "/plan/plan.yaml")
	}
	for _, folder := range o.HostPaths {
		if path.IsAbs(folder) {
			mount(folder, "hostPath", object{"path": folder, "type": "Directory"})
		}
	}
	for i := range arguments {
		arguments[i] = strings.ReplaceAll(arguments[i], "$", "$$") // Kubernetes expands $(NAME)
	}
	pod := object{"restartPolicy": "Never", "volumes": volumes, "containers": []object{{
		"name": "feedtune", "image": o.Image, "volumeMounts": mounts, "command": []string{"feedtune"},
		"args": append(arguments, "--db=/results/"+label(o.Name)+"/$(FEEDTUNE_NODE).db"),
		"env": []object{
			{"name": "FEEDTUNE_NODE", "valueFrom": object{"fieldRef": object{"fieldPath": "spec.nodeName"}}},
		},
	}}}
	if node != "" {
		// With nodeName the scheduler would never see the pod, and a claim that waits for one would never bind.
		pod["affinity"] = object{"nodeAffinity": object{"requiredDuringSchedulingIgnoredDuringExecution": object{
			"nodeSelectorTerms": []object{
				{"matchFields": []object{{"key": "metadata.name", "operator": "In", "values": []string{node}}}},
			},
		}}}
	}
	pod["tolerations"] = []object{
		{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
		{"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
	}
	return object{"apiVersion": "batch/v1", "kind": "Job", "metadata": o.metadata(o.Name + "-" + node), "spec": object{
		"backoffLimit": 0, "activeDeadlineSeconds": int(o.Limit.Seconds()), "template": object{"spec": pod},
	}}
}
