package export

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// A setting is a knob's value under a target's name for it.
type setting struct {
	knob, key string
	value     any
}

// settingsFor translates the answer. A knob that has no key goes to the notes. With 0
// workers it clears what PyTorch would reject, since the user's own value would otherwise stay.
func settingsFor(study *studies.Study, target string, keyOf func(
	knob string,
) string) (settings []setting, notes []string) {
	config := maps.Clone(study.Best.Config)
	for _, knob := range probe.KnownKnobs() {
		if config.IsIdle(knob.Name) {
			config[knob.Name] = knob.Unset
		}
	}
	for _, knob := range config.Names() {
		if key := keyOf(knob); key != "" {
			settings = append(settings, setting{knob, key, config[knob]})
		} else if !config.IsIdle(knob) {
			notes = append(notes,
				fmt.Sprintf("%s has no key for %s; set it in your own code", target, probe.Config{knob: config[knob]}))
		}
	}
	return settings, notes
}

// loaderSettings is settingsFor where the keys are known to go to a DataLoader.
func loaderSettings(study *studies.Study, target string) ([]setting, []string) {
	settings, notes := settingsFor(study, target, loaderKey)
	for i, s := range settings {
		if traits := probe.TraitsOf(s.knob); traits.NeedsWorkers && study.Best.Config.InProcess() {
			settings[i].value = traits.Unset
		}
	}
	return settings, notes
}

func among(keys map[string]string) func(string) string {
	return func(knob string) string { return keys[knob] }
}

// loaderKey is "" for a knob that is no argument of DataLoader.
func loaderKey(knob string) string { return probe.TraitsOf(knob).Argument }

// usersSettings is for keys that are the user's own. They most likely follow
// DataLoader's, and there is none for a knob that the study did not have.
func usersSettings(study *studies.Study) []setting {
	settings, _ := settingsFor(study, "", func(knob string) string { return cmp.Or(loaderKey(knob), knob) })
	return slices.DeleteFunc(settings, func(s setting) bool { _, had := study.Best.Config[s.knob]; return !had })
}

// jsonOf writes a value so that JSON, YAML 1.1 and TOML all read it as the type that it has.
func jsonOf(value any) string {
	if number, isFloat := value.(float64); isFloat {
		return decimal(number)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a knob is a number, a boolean, a string or nil
	return strings.TrimSpace(text.String())
}

// decimal avoids "1e-05", which PyYAML reads as text, and "1", which is an integer.
func decimal(number float64) string {
	text := strconv.FormatFloat(number, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}
