package storage

import (
	"cmp"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
)

// MergedKey is the system attribute of a study that came from another database. It holds the study's identity.
const MergedKey = "feedtune.merged"

// A Describer reads a study's system attributes. birth never changes, and tells the study from
// others of its name. machine goes into its new name, if the old one is taken.
type Describer func(attributes map[string]string) (birth, machine string)

// Merged names the studies of one file, as they are now called.
type Merged struct {
	Added     []string `json:"added"`
	Updated   []string `json:"updated"`
	Unchanged []string `json:"unchanged"`
}

// Merge copies every study of source, in one transaction. A study that is here already
// is brought up to date. One that has gone on differently in both places is kept twice.
func (db *DB) Merge(source *Copy, describe Describer) (Merged, error) {
	m := merger{describe: describe, done: Merged{[]string{}, []string{}, []string{}}}
	connection, err := db.sql.Conn(background) // a file is attached to one connection
	if err != nil {
		return m.done, db.explain(err)
	}
	defer connection.Close()
	if _, err := connection.ExecContext(background, "ATTACH ? AS source", copyIn(source.temporary)); err != nil {
		return m.done, db.explain(err)
	}
	if m.tx, err = connection.BeginTx(background, nil); err == nil {
		if err = m.all(); err == nil {
			err = m.tx.Commit()
		}
		_ = m.tx.Rollback() // nothing after a commit
	}
	_, detachErr := connection.ExecContext(background, "DETACH source")
	return m.done, db.explain(errors.Join(err, detachErr))
}

type merger struct {
	tx       *sql.Tx
	describe Describer
	done     Merged
}

// An outline is what decides whether two studies are one, and which is further.
type outline struct {
	id                      int
	name, identity, machine string
	// keys holds the kind and key of each attribute, and starts the time of each trial.
	keys, starts []string
	ended        int
}

func (m *merger) all() error {
	ids, err := m.ids("SELECT id FROM source.studies ORDER BY id")
	for _, id := range ids {
		if err == nil {
			err = m.merge(id)
		}
	}
	return err
}

func (m *merger) merge(id int) error {
	theirs, err := m.outline("source", id)
	if err != nil {
		return err
	}
	candidates, err := m.ids(`SELECT study_id FROM main.study_attrs WHERE key = ?1 AND substr(value, 1, 200) = ?2
		UNION SELECT id FROM main.studies WHERE name = ?3
		UNION SELECT id FROM main.studies
		WHERE name = (SELECT value FROM source.study_attrs WHERE study_id = ?4 AND key = ?5)`,
		MergedKey, theirs.identity, theirs.name, id, firstNameKey)
	if err != nil {
		return err
	}
	for _, candidate := range candidates {
		ours, err := m.outline("main", candidate)
		shared := min(len(ours.starts), len(theirs.starts))
		switch {
		case err != nil:
			return err
		case ours.identity != theirs.identity || !slices.Equal(ours.starts[:shared], theirs.starts[:shared]):
		case theirs.isAhead(ours):
			m.done.Updated = append(m.done.Updated, ours.name)
			return m.copy(id, candidate)
		default:
			m.done.Unchanged = append(m.done.Unchanged, ours.name)
			return nil
		}
	}
	return m.add(theirs)
}

func (o outline) isAhead(other outline) bool {
	order := cmp.Or(cmp.Compare(len(o.starts), len(other.starts)), cmp.Compare(o.ended, other.ended))
	return order > 0 ||
		order == 0 && slices.ContainsFunc(o.keys, func(key string) bool { return !slices.Contains(other.keys, key) })
}

// firstNameKey lets a study that was renamed find its way home.
const firstNameKey = "feedtune.first_name"

func (m *merger) add(theirs outline) error {
	var id int
	stem := theirs.name + "@" + cmp.Or(theirs.machine, "merged")
	names := []string{theirs.name, stem}
	for n := 0; id == 0; n++ {
		if n == len(names) {
			names = append(names,
				fmt.Sprintf("%s-%.*s", stem, 4+n,
					fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, theirs.identity, theirs.starts, n)))))
		}
		err := m.tx.QueryRowContext(background,
			"INSERT INTO main.studies (name) VALUES (?) ON CONFLICT DO NOTHING RETURNING id", names[n]).Scan(&id)
		if err == nil {
			m.done.Added = append(m.done.Added, names[n])
		} else if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
	}
	if err := m.copy(theirs.id, id); err != nil {
		return err
	}
	_, err := m.tx.ExecContext(background,
		"INSERT OR IGNORE INTO main.study_attrs VALUES (?1, 'system', ?2, ?3), (?1, 'system', ?4, ?5)",
		id, MergedKey, theirs.identity, firstNameKey, theirs.name)
	return err
}

// copy puts the source's study ?1 in the place of our study ?2.
func (m *merger) copy(from, to int) error {
	const ofTrials = ` JOIN source.trials old ON old.id = trial_id
		JOIN main.trials new ON new.study_id = ?2 AND new.number = old.number WHERE old.study_id = ?1`
	for _, statement := range []string{
		"UPDATE main.studies SET direction = (SELECT direction FROM source.studies WHERE id = ?1) WHERE id = ?2",
		"INSERT OR REPLACE INTO main.study_attrs SELECT ?2, kind, key, value FROM source.study_attrs WHERE " +
			"study_id = ?1",
		"DELETE FROM main.trials WHERE study_id = ?2",
		`INSERT INTO main.trials (study_id, number, state, value, started, ended)
			SELECT ?2, number, state, value, started, ended FROM source.trials WHERE study_id = ?1 ORDER BY number`,
		"INSERT INTO main.trial_params SELECT new.id, name, part.value, distribution FROM source.trial_params part" +
			ofTrials,
		"INSERT INTO main.trial_attrs SELECT new.id, kind, key, part.value FROM source.trial_attrs part" + ofTrials,
		"INSERT INTO main.trial_steps SELECT new.id, step, part.value FROM source.trial_steps part" + ofTrials,
		"INSERT INTO main.trial_batches SELECT new.id, data FROM source.trial_batches" + ofTrials,
	} {
		if _, err := m.tx.ExecContext(background, statement, from, to); err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) outline(schema string, id int) (outline, error) {
	o, attributes := outline{id: id}, map[string]string{}
	var kind, key, value string
	var ended bool
	err := errors.Join(
		m.tx.QueryRowContext(background, "SELECT name FROM "+schema+".studies WHERE id = ?", id).Scan(&o.name),
		each(m.tx, []any{&kind, &key, &value}, func() error {
			if kind == systemKind {
				attributes[key] = value
			}
			if key != MergedKey && key != firstNameKey {
				o.keys = append(o.keys, kind+" "+key)
			}
			return nil
		}, "SELECT kind, key, value FROM "+schema+".study_attrs WHERE study_id = ?", id),
		each(m.tx, []any{&value, &ended}, func() error {
			if o.starts = append(o.starts, value); ended {
				o.ended++
			}
			return nil
		}, "SELECT started, state NOT IN ('running', 'waiting') FROM "+schema+
			".trials WHERE study_id = ? ORDER BY number", id))
	birth, machine := m.describe(attributes)
	o.identity, o.machine =
		cmp.Or(attributes[MergedKey], fmt.Sprintf("%x", sha256.Sum256([]byte(o.name+"\x00"+birth)))), machine
	return o, err
}

func (m *merger) ids(query string, arguments ...any) (ids []int, err error) {
	var id int
	err = each(m.tx, []any{&id}, func() error {
		ids = append(ids, id)
		return nil
	}, query, arguments...)
	return ids, err
}
