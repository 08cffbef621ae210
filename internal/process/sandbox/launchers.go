package sandbox

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A launcher has some other process start the program, where no protection is inherited.
type launcher struct {
	names string
	// when matches the arguments with which it does, and unless those with which it only reads.
	when, unless *regexp.Regexp
	example      string
}

func anyOf(words string) *regexp.Regexp { return regexp.MustCompile(`(^| )(` + words + `)( |=|$)`) }

var launchers = []launcher{
	{names: "srun salloc jsrun aprun qrsh systemd-run", example: "%s feedtune tune -- python train.py"},
	{names: "sbatch qsub bsub condor_submit", example: "%s job.sh, where job.sh holds feedtune tune -- python " +
		"train.py"},
	{names: "ssh rsh pdsh clush",
		unless:  regexp.MustCompile(`(^| )(git-upload-pack|rsync --server --sender|cat) [^;&|<>\n]*$|^-G `),
		example: "%s HOST feedtune tune -- python train.py"},
	{names: "docker podman nerdctl docker-compose podman-compose", when: anyOf(
		"run|exec|start|up"), example: "%s run IMAGE feedtune tune -- python train.py"},
	{names: "kubectl oc", when: anyOf("run|exec|apply|create"), example: "%s exec POD -- feedtune tune -- python " +
		"train.py"},
	{names: "ray", when: anyOf("submit|exec"), example: "%s job submit -- feedtune tune -- python train.py"},
	{names: "flux sky modal torchx runai", when: anyOf("run|submit|batch|launch|exec"), example: "let the job of %s " +
		"run feedtune tune -- python train.py"},
	{names: "mpirun mpiexec horovodrun", when: anyOf(
		"-H|--?hosts?|--?hostfile|--?machinefile"), example: "leave the hosts out of %s, and tune on one of them"},
	{names: "tmux", when: anyOf(
		"new|new-session|neww|new-window|send|send-keys|split-window"),
		example: "%s new feedtune tune -- python train.py"},
}

// lastIsRemote matches a copy whose last operand is a URL or, for rclone, a remote.
const lastIsRemote = `(cp|sync|rsync|copy|copyto) (.* )?\S+ [\w-]+:\S*( --?\w.*)?$`

// uploaders are the programs that change a remote store by themselves. They have no example.
var uploaders = []launcher{
	{names: "aws gsutil gcloud s5cmd rclone azcopy", when: regexp.MustCompile(
		`(^| )(` + lastIsRemote +
			`|(rm|rb|mv|move|moveto|remove|delete|deletefile|purge|rcat|pipe|(put|delete|copy)-\S+) )`)},
	{names: "curl", when: regexp.MustCompile(
		`(^| )(-[a-zA-Z]*[TFd]|--upload-file|--form|--data|--json|(-X|--request) ?(POST|PUT|PATCH|DELETE))`),
		unless: regexp.MustCompile(`://\S*/(token|login)($|[ ?])`)},
	{names: "git", when: regexp.MustCompile(`^(-[Cc] \S+ )*(lfs )?push( |$)`)},
	{names: "scp", when: regexp.MustCompile(` [\w@.-]+:\S*$`)},
}

var asksForHelp = regexp.MustCompile(`^(--version|-V|--help)$`)

// refuseLauncher returns an error if this one program would start another, or write, beyond the protection.
func refuseLauncher(words []string) error {
	name, arguments := filepath.Base(words[0]), strings.Join(words[1:], " ")
	for _, l := range slices.Concat(launchers, uploaders) {
		if slices.Contains(strings.Fields(l.names), name) && !asksForHelp.MatchString(arguments) &&
			(l.when == nil || l.when.MatchString(arguments)) && (l.unless == nil || !l.unless.MatchString(arguments)) {
			if l.example == "" {
				return fmt.Errorf("%s was about to change a remote store, which the protection cannot cover; "+
					"turn that step off while you tune", name)
			}
			return fmt.Errorf("%s would start the program where the protection of your files cannot follow; start "+
				"feedtune there instead: %s",
				name, fmt.Sprintf(l.example, name))
		}
	}
	return nil
}

var (
	// prefix matches what stands before the real command.
	prefix = regexp.MustCompile(`^(\w+=.*|(.*/)?(env|exec|command|nohup|time|timeout|nice|ionice|taskset|` +
		`numactl|stdbuf|setsid|sudo|uv|conda|mamba|micromamba|poetry|pixi))$`)
	realCommand = regexp.MustCompile(`(^|/)python[\d.]*$|\.(py|sh)$`)
	shell       = regexp.MustCompile(`(^|/)(ba|da|z|k)?sh$`)
	scriptFlag  = regexp.MustCompile(`^-[a-z]*c$`)
	quoted      = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	separator   = regexp.MustCompile(`[;&|\n()]`)
)

// CheckLaunch refuses a command that shows a launcher which the protection cannot follow.
// One that hides in a file meets a stand-in on PATH instead.
func (s *Sandbox) CheckLaunch(command []string) error {
	if s.Kind == None {
		return nil
	}
	return findLauncher(command)
}

func findLauncher(words []string) error {
	for i, word := range words {
		if err := refuseLauncher(words[i:]); err != nil {
			return err
		}
		if flag := slices.IndexFunc(words[i:], scriptFlag.MatchString); shell.MatchString(word) && flag > 0 &&
			i+flag+1 < len(words) {
			for _, part := range separator.Split(quoted.ReplaceAllString(words[i+flag+1], "_"), -1) {
				if err := findLauncher(strings.Fields(part)); err != nil {
					return err
				}
			}
		}
		if !prefix.MatchString(words[0]) || realCommand.MatchString(word) && !prefix.MatchString(word) {
			break
		}
	}
	return nil
}
