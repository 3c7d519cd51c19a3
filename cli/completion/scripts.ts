/** The shell scripts run this command with the words typed so far. It is not for people, so `--help` omits it. */
export const COMPLETE = '__complete';
/** That command exits with this status when the shell should offer file names. */
export const OFFER_FILES = 3;

// An exec plugin's prompt must not appear in the middle of a command line, so each call gets no terminal.
export const SCRIPTS: Record<string, string> = {
  bash: `_drainward() {
  local line=\${COMP_LINE:0:COMP_POINT} words choices
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  choices=$(drainward ${COMPLETE} "\${words[@]:1}" 2>/dev/null </dev/null)
  [[ $? == ${OFFER_FILES} ]] && compopt -o default
  COMPREPLY=($choices)
}
complete -F _drainward drainward
`,
  zsh: `#compdef drainward
_drainward() {
  local choices
  choices=$(drainward ${COMPLETE} "\${(@Q)words[2,CURRENT]}" 2>/dev/null </dev/null)
  if (( $? == ${OFFER_FILES} )); then _files; else compadd -- \${(f)choices}; fi
}
if [[ $funcstack[1] == _drainward ]]; then _drainward; else compdef _drainward drainward; fi
`,
  fish: `function __drainward_complete
  set -l current (commandline -ct)
  drainward ${COMPLETE} (commandline -opc)[2..] "$current" 2>/dev/null </dev/null
  if test $status = ${OFFER_FILES}
    __fish_complete_path "$current"
  end
end
complete -c drainward -f -a '(__drainward_complete)'
`,
};
