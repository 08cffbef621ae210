package kubernetes

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestARealSchedulerPlacesEachJobOnItsNodeUnlessThatIsCordoned(t *testing.T) {
	cluster := testenv.StartKubernetes(t)
	create := func(path, document string) {
		if err := cluster.Create(path, document); err != nil {
			t.Fatal(err)
		}
	}
	for name, spec := range map[string]string{
		"spare": "{}", "gpu": "{taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}",
		"cordoned": "{unschedulable: true}",
	} {
		create("/api/v1/nodes",
			fmt.Sprintf("{metadata: {name: %s}, spec: %s, status: {allocatable: {pods: 9}}}", name, spec))
	}
	// Only the scheduler has such a claim bound, by choosing its node.
	create("/apis/storage.k8s.io/v1/storageclasses",
		"{metadata: {name: late}, provisioner: example.com/disks, volumeBindingMode: WaitForFirstConsumer}")
	const space = "/namespaces/default/"
	create("/api/v1"+space+"persistentvolumeclaims",
		"{metadata: {name: results}, spec: {storageClassName: late, accessModes: [ReadWriteMany], resources: "+
			"{requests: {storage: 1Gi}}}}")

	text, err := Manifests(Options{Name: "My $(sweep)", Image: "feedtune", Claim: "results",
		Nodes: []string{"gpu", "cordoned"},
		Plan:  "budget: 1s\n", HostPaths: []string{"/scratch"}, Limit: time.Hour})
	documents := strings.Split(string(text), "---\n")
	if err != nil || len(documents) != 3 {
		t.Fatalf("%v: %s", err, text)
	}
	if cluster.Create("/apis/batch/v1"+space+"jobs",
		strings.Replace(documents[1], "backoffLimit", "backofLimit", 1)) == nil {
		t.Error("the server takes anything")
	}
	create("/api/v1"+space+"configmaps", documents[0])
	create("/apis/batch/v1"+space+"jobs", documents[1])
	create("/apis/batch/v1"+space+"jobs", documents[2])
	cluster.Await("/api/v1"+space+"persistentvolumeclaims/results", `"volume.kubernetes.io/selected-node":"gpu"`)
	cluster.Await("/api/v1"+space+"pods", "were unschedulable")
}
