package sandbox

import (
	"fmt"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestAProbeChangesNothingOverTheNetwork(t *testing.T) {
	python := testenv.Python(t)
	store := testenv.StartS3(t, "bucket")
	store.Put(t, "bucket/best.pt", []byte("good"))
	store.Put(t, "bucket/old.pt", []byte("good"))
	t.Chdir(newHome(t))
	// gcsfs would ask Google's own hosts for the bucket's kind, and for credentials.
	t.Setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
	t.Setenv("NO_GCE_CHECK", "true")
	t.Setenv("GCSFS_NO_TELEMETRY", "true")
	t.Setenv("AWS_REGION", "us-east-1")
	kinds := []string{Overlay}
	if testenv.All {
		kinds = append(kinds, Landlock, Python)
	}
	for _, kind := range kinds {
		port := testenv.FreePort(t)
		t.Setenv("PORT", fmt.Sprint(port))
		box, err := New(kind, []string{fmt.Sprintf("http://127.0.0.1:%d/allowed", port)})
		must(t, err)
		run(t, box, python, testenv.Path("internal/process/sandbox/testdata/network.py"))
		box.Close()
	}

	const arrow = `import os, pyarrow as pa, pyarrow.dataset as ds, pyarrow.fs as fs, pyarrow.parquet as pq
s3, table = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"]), pa.table({"a": [1]})
pq.write_table(table, "local"); fs.copy_files("bucket/best.pt", os.path.abspath("copy"), s3)
`
	for _, code := range []string{
		arrow + `pq.write_table(table, "bucket/best.pt", filesystem=s3)`,
		arrow + `ds.write_dataset(table, "new", format="csv", filesystem=fs.SubTreeFileSystem("bucket", s3))`,
		arrow + `fs.copy_files(os.path.abspath("local"), "bucket/best.pt", destination_filesystem=s3)`,
		`import obstore; obstore.store.S3Store("bucket", client_options={"allow_http": True}).put("best.pt", b"x")`,
		`import polars; polars.DataFrame({"a": [1]}).write_parquet("s3://bucket/best.pt")`,
		`from google.cloud.storage_control_v2 import StorageControlAsyncClient as Client; Client.delete_folder(None)`,
		`import gcsfs.zb_hns_utils as zonal; zonal.AsyncAppendableObjectWriter(None, "bucket", "best.pt")`,
		`import os; exit(os.system("curl -T - < /dev/null $AWS_ENDPOINT_URL/bucket/best.pt") > 0)`,
	} {
		box := open(t, Overlay)
		cmd, err := box.Command([]string{python, "-c", code}, nil)
		must(t, err)
		output, err := cmd.CombinedOutput()
		if err == nil || !strings.Contains(fmt.Sprint(box.Stopped()), "about to change a remote store") {
			t.Errorf("%s: %v: %s", code, err, output)
		}
	}

	run(t, open(t, None), python, "-c", `import boto3
found = {o.key: o.get()["Body"].read() for o in boto3.resource("s3").Bucket("bucket").objects.all()}
assert found == {"best.pt": b"good", "old.pt": b"good"}, list(found)`)
}
