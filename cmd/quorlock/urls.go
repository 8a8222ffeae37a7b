package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// blank is white space of any kind, and the byte order mark of a file from Windows.
const blank = `\s\p{Z}\x{feff}\x{200b}`

var (
	// An entry ends at a comma, a blank or a semicolon. A URL's credentials may have semicolons.
	entryPattern = regexp.MustCompile(`(?:[\w+]+://[^/,` + blank + `]*@)?[^;,` + blank + `]+`)
	// A host name or an address, and perhaps a port. A number alone is a port that has lost its colon.
	addressPattern = regexp.MustCompile(`^(\d*[\pL_.][\pL\d_.-]*|\d+-[\pL\d_.-]+|\[[[:xdigit:]:.]+\])(:\d+)?$`)
	// Other programs' names for the schemes.
	schemeSynonyms = strings.NewReplacer("valkey", "redis", "tcp", "redis")
)

// splitURLs reads a list of servers. An unescaped character in a password can make its pieces look like a host, a path or
// the next entry, which later errors would show. So this refuses all such lists, and its own errors quote nothing.
func splitURLs(list string) ([]*url.URL, error) {
	var urls []*url.URL
	// Docker's --env-file and cmd.exe leave the quotes in a value.
	for _, entry := range entryPattern.FindAllString(unquote(strings.TrimFunc(list, invisible)), -1) {
		afterPassword := len(urls) > 0 && urls[len(urls)-1].Query().Has("password")
		u, err := parseEntry(unquote(entry), afterPassword)
		if err != nil {
			if strings.Contains(list, "@") || afterPassword {
				err = fmt.Errorf("%w (in a password, percent-encode punctuation: a comma is %%2C, a space %%20)", err)
			}
			return nil, fmt.Errorf("server %d: %w", len(urls)+1, err)
		}
		urls = append(urls, u)
	}
	return urls, nil
}

func parseEntry(entry string, afterPassword bool) (*url.URL, error) {
	if !strings.Contains(entry, "://") {
		if afterPassword || !addressPattern.MatchString(entry) {
			return nil, errors.New("write host, host:port, [IPv6]:port, or a URL such as redis://:password@host:port/db")
		}
		entry = "redis://" + entry
	}
	u, err := url.Parse(entry)
	switch {
	case err != nil:
		return nil, errors.New("it is not a valid URL")
	case strings.Contains(entry, "#") || strings.Contains(u.RawQuery, "@") || strings.Contains(cmp.Or(u.RawPath, u.Path), "@"):
		return nil, errors.New("it has a stray # or @")
	case u.Scheme != "unix" && u.Hostname() == "":
		return nil, errors.New("it has no host")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("its port is not from 1 to 65535")
	}
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return nil, errors.New("its options are not a valid query")
	}
	u.Scheme = schemeSynonyms.Replace(u.Scheme)
	return u, nil
}
