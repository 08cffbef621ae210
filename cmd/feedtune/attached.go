package main

import (
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/task/target"
)

// With attachedFlag the Python package is calling. Its value names the loader, and stdin is the socket on which it is
// asked for copies of its process.
const attachedFlag = "attached"

// forPython is all that is printed then.
type forPython struct {
	Value any    `json:"value"`
	Text  string `json:"text"`
	HTML  string `json:"html,omitempty"`
}

func addAttachedFlag(cmd *cobra.Command) {
	cmd.Flags().String(attachedFlag, "", "")
	cmd.Flags().Int(lifelineFlag, -1, "")
	cobra.CheckErr(cmd.Flags().MarkHidden(attachedFlag))
	cobra.CheckErr(cmd.Flags().MarkHidden(lifelineFlag))
}

// lifelineFlag gives a pipe that closes when the caller dies, or wants the work to end.
const lifelineFlag = "lifeline"

func isAttached(cmd *cobra.Command) bool { return cmd.Flags().Changed(attachedFlag) }

func attach(cmd *cobra.Command, request *target.Request) {
	request.Factory, _ = cmd.Flags().GetString(attachedFlag) // addAttachedFlag has made both
	descriptor, _ := cmd.Flags().GetInt(lifelineFlag)
	request.Attached, request.Caller = true, os.Stdin
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(uintptr(descriptor), "the caller's lifeline"))
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}()
}
