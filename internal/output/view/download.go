package view

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/task/download"
	"github.com/feedtune/feedtune/probe"
)

// Download returns the stream beside the local copy, and when the copy wins.
func Download(streamed probe.Summary, v download.Verdict, warnings []probe.Warning) string {
	streamed.EpochSeconds, v.Local.EpochSeconds = v.StreamEpochSeconds, v.LocalEpochSeconds
	disk := humanize.IBytes(uint64(v.DiskBytes))
	if v.Estimated {
		disk = "about " + disk
	}
	verdict := "Stream it: a local copy is not clearly faster."
	if v.Epochs != nil {
		verdict = fmt.Sprintf("A local copy wins in a job of %d or more epochs.", *v.Epochs)
	}
	return fmt.Sprintf("%s\n%s It takes %s of disk, and %s to download (measured on %s).\n%s",
		summaries([]string{"stream", "local copy"}, &streamed, &v.Local), verdict, disk, duration(v.DownloadSeconds),
		humanize.IBytes(uint64(v.CopiedBytes)), warningLines(warnings))
}
