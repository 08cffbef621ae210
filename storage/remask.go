package storage

import (
	"database/sql"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/base/shell"
)

// A row of study_attrs or trial_attrs.
type attribute struct {
	table, owner string
	id           int
	kind, key    string
	value        string
}

// remask takes format 1 to 2. Format 1 kept every value of a command that was not named like a secret.
func remask(tx *sql.Tx) error {
	var study int
	var text string
	definitions := map[int]string{}
	err := each(tx, []any{&study, &text}, func() error { definitions[study] = text; return nil },
		"SELECT study_id, value FROM study_attrs WHERE key = 'feedtune.definition'")
	for study, definition := range definitions {
		if err == nil {
			err = remaskStudy(tx, study, remaskerOf(definition))
		}
	}
	return err
}

func remaskStudy(tx *sql.Tx, study int, r remasker) error {
	var changed []attribute
	var a attribute
	err := each(tx, []any{&a.table, &a.owner, &a.id, &a.kind, &a.key, &a.value}, func() error {
		if masked := r.attribute(a.key, a.value); masked != a.value {
			a.value = masked
			changed = append(changed, a)
		}
		return nil
	}, `SELECT 'study_attrs', 'study_id', study_id, kind, key, value FROM study_attrs WHERE study_id = ?1 UNION ALL
		SELECT 'trial_attrs', 'trial_id', trial_id, kind, key, a.value FROM trial_attrs a JOIN trials ON id = trial_id
		WHERE study_id = ?1`, study)
	for _, a := range changed {
		if err == nil {
			query := "UPDATE " + a.table + " SET value = ? WHERE " + a.owner + " = ? AND kind = ? AND key = ?"
			_, err = tx.ExecContext(background, query, a.value, a.id, a.kind, a.key)
		}
	}
	return err
}

type remasker struct {
	// whole holds the new text of the study's target, and of its request.
	whole map[string]string
	// digest keeps the command apart from others that now look the same. It is "" if none is to be added.
	digest string
}

func remaskerOf(text string) remasker {
	var definition struct {
		Target, Folder string
		Nodes          int
		Settings       map[string]string
	}
	var request struct{ Command, Data []string }
	_ = json.Unmarshal([]byte(text), &definition) // a Go program's study has no request
	_ = json.Unmarshal([]byte(definition.Settings["request"]), &request)
	r, words := remasker{whole: map[string]string{}}, slices.Concat(request.Command, request.Data)
	masked := redact.ArgumentsIn(definition.Folder, words)
	if slices.Equal(masked, words) {
		return r
	}
	r.whole[definition.Settings["request"]] = replaceStrings(definition.Settings["request"], func(word string) string {
		if place := slices.Index(words, word); place >= 0 {
			return masked[place]
		}
		return word
	})
	shown := slices.Clone(masked)
	for i := range request.Command {
		shown[i] = shell.Quote(shown[i])
	}
	r.whole[definition.Target] = strings.Join(shown, " ")
	// The digest of a job on several nodes leaves out flags that only its launcher's rules can tell.
	if request.Command != nil && !strings.Contains(definition.Target, redact.Mask) && definition.Nodes <= 1 {
		r.digest = redact.Digest(words)
	}
	return r
}

func (r remasker) attribute(key, value string) string {
	if key == "feedtune.folder" {
		return value
	}
	if !json.Valid([]byte(value)) {
		return r.text(value)
	}
	value = replaceStrings(value, r.text)
	if key == definitionKey && r.digest != "" {
		value = strings.Replace(value, `"settings":{`, `"settings":{"command_digest":"`+r.digest+`",`, 1)
	}
	return value
}

// text masks only prose and URLs. Other strings are names and digests by which a study is found again.
func (r remasker) text(text string) string {
	if masked, isKnown := r.whole[text]; isKnown {
		return masked
	}
	isProse := strings.ContainsAny(text, " \n") || strings.Contains(text, "://")
	if !isProse || strings.HasPrefix(text, "/") || json.Valid([]byte(text)) {
		return text
	}
	return redact.Text(text)
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// replaceStrings keeps the rest of the JSON byte for byte, since requests are compared as text.
func replaceStrings(text string, replace func(string) string) string {
	return jsonString.ReplaceAllStringFunc(text, func(literal string) string {
		var old string
		_ = json.Unmarshal([]byte(literal), &old) // the pattern has matched one
		replaced := replace(old)
		if replaced == old {
			return literal
		}
		encoded, _ := json.Marshal(replaced)
		return string(encoded)
	})
}
